//go:build !amd64 || purego

package fastmem

import "sync/atomic"

// hasKernels reports whether a Copier has a choice.
const hasKernels = false

// Publish stores v after all earlier writes.
func Publish(p *atomic.Uint64, v uint64) { p.Store(v) }

// Fence orders an earlier Publish before a later atomic load, which Go's atomic
// store does by itself.
func Fence() {}

// Own starts to fetch the cache lines of b for writing.
func Own([]byte) {}

// Fetch starts to fetch the cache lines of b for reading.
func Fetch([]byte) {}

func copyString(dst, src []byte) { copy(dst, src) }

func stream(dst, src []byte) { copy(dst, src) }

// Relax tells the CPU that the caller is polling.
func Relax() {}

// Ticks reads a cheap clock that counts about once a CPU cycle, where there is
// one. Here it stands still.
func Ticks() int64 { return 0 }

func settledTicks() int64 { return 0 }
