// Package fastmem holds the memory operations that shared rings need and Go
// lacks. Each has a portable twin with the same effect.
package fastmem

import "unsafe"

// Line is the size of a cache line.
const Line = 64

// overlap reports whether a and b, which are as long as each other, share a byte.
func overlap(a, b []byte) bool {
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(a))) - uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return min(ahead, -ahead) < uintptr(len(a))
}
