package fastmem

import "unsafe"

// The runtime keeps this available to other packages (go.dev/issue/67401).
//
//go:linkname mallocgc runtime.mallocgc
func mallocgc(size uintptr, typ unsafe.Pointer, needZero bool) unsafe.Pointer

// Uncleared is make for n bytes that the caller will all overwrite.
func Uncleared(n int) []byte { return unsafe.Slice((*byte)(mallocgc(uintptr(n), nil, false)), n) }
