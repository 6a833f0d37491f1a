// Package fastmem holds the memory operations that shared rings need and Go
// lacks. Each has a portable twin with the same effect.
package fastmem

import "unsafe"

// Line is the size of a cache line.
const Line = 64

// Go's copy bypasses the caches from 1 MiB on, which is slower up to about the
// size of the last of them.
const (
	copyPiece  = 512 << 10
	cachedCopy = 16 << 20
)

// Copy is copy, for slices that may be large.
func Copy(dst, src []byte) {
	n := min(len(dst), len(src))
	// Piece by piece is right unless dst starts within src.
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(dst))) - uintptr(unsafe.Pointer(unsafe.SliceData(src)))
	for ; n > copyPiece && n <= cachedCopy && ahead >= uintptr(n); n -= copyPiece {
		copy(dst[:copyPiece], src)
		dst, src = dst[copyPiece:], src[copyPiece:]
	}
	copy(dst, src)
}

// Overlap reports whether a and b, which are as long as each other, share a byte.
func Overlap(a, b []byte) bool {
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(a))) - uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return min(ahead, -ahead) < uintptr(len(a))
}
