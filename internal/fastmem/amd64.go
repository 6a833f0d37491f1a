//go:build amd64 && !purego

package fastmem

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// hasKernels reports whether a Copier has a choice.
var hasKernels = cpu.X86.HasAVX2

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

// copyString copies with the string instruction. Like stream, it needs slices that
// are equally long and apart, and is ordered before a later Publish.
func copyString(dst, src []byte) { moveString(unsafe.SliceData(dst), unsafe.SliceData(src), len(src)) }

// stream copies past the caches.
func stream(dst, src []byte) {
	head := min(int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%Line), len(src))
	lines := (len(src) - head) &^ (Line - 1)
	if !hasKernels || lines == 0 {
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

// settledTicks is Ticks once all earlier stores are done. A Fence would not do,
// since the CPU reads the clock without waiting for it.
func settledTicks() int64

//go:noescape
func prefetchWrite(p *byte, n int)

//go:noescape
func prefetchRead(p *byte, n int)

//go:noescape
func moveString(dst, src *byte, n int)

//go:noescape
func streamLines(dst, src *byte, n int)
