//go:build amd64 && !purego

package fastmem

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// CanStream reports whether [Stream] differs from copy.
var CanStream = cpu.X86.HasAVX2

// Publish stores v after all earlier writes. On amd64 a plain store does that,
// and the compiler keeps stores in order; Go's atomic store is also a fence.
//
//go:norace
func Publish(p *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(p)) = v }

// Fence orders an earlier Publish before a later atomic load.
func Fence() {
	var word atomic.Uint32
	word.Store(0)
}

// Own starts to fetch the cache lines of b for writing.
func Own(b []byte) { prefetchWrite(unsafe.SliceData(b), len(b)) }

// Fetch starts to fetch the cache lines of b for reading.
func Fetch(b []byte) { prefetchRead(unsafe.SliceData(b), len(b)) }

// Stream copies src to dst past the caches, so that it waits for no line that
// another core holds. It is ordered before a later Publish.
func Stream(dst, src []byte) {
	dst = dst[:len(src)]
	head := min(int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%Line), len(src))
	lines := (len(src) - head) &^ (Line - 1)
	if !CanStream || lines == 0 {
		copy(dst, src)
		return
	}
	copy(dst, src[:head])
	copy(dst[head+lines:], src[head+lines:])
	streamLines(&dst[head], &src[head], lines)
}

// Relax tells the CPU that the caller is polling.
func Relax()

// Ticks reads a cheap clock that counts about once a CPU cycle.
func Ticks() int64

//go:noescape
func prefetchWrite(p *byte, n int)

//go:noescape
func prefetchRead(p *byte, n int)

//go:noescape
func streamLines(dst, src *byte, n int)
