// Package goroutine tells goroutines apart, so that the library can see whether
// it was called from a handler, and reaches the parts of Go's scheduler that
// waiting and locking need.
package goroutine

import (
	"bytes"
	"runtime"
	"strconv"
)

// A Place is where a goroutine's record and stack were. It keeps neither alive,
// and may be out of date, since nothing is ever read through it.
type Place struct{ Record, Stack uintptr }

// traced returns the number in the heading of the caller's stack trace.
func traced() uint64 {
	trace := make([]byte, 32)
	number := bytes.Fields(trace[:runtime.Stack(trace, false)])[1]
	id, err := strconv.ParseUint(string(number), 10, 64)
	if err != nil {
		panic("goroutine: a stack trace starts with " + strconv.Quote(string(trace)))
	}
	return id
}
