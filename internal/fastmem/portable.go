//go:build !amd64 || purego

package fastmem

import "sync/atomic"

// CanStream reports whether [Stream] differs from copy.
const CanStream = false

// Publish stores v after all earlier writes.
func Publish(p *atomic.Uint64, v uint64) { p.Store(v) }

// Fence orders an earlier Publish before a later atomic load, which Go's atomic
// store does by itself.
func Fence() {}

// Own starts to fetch the cache lines of b for writing.
func Own([]byte) {}

// Fetch starts to fetch the cache lines of b for reading.
func Fetch([]byte) {}

// Stream copies src to dst past the caches.
func Stream(dst, src []byte) { copy(dst, src) }

// Relax tells the CPU that the caller is polling.
func Relax() {}

// Ticks reads a cheap clock that counts about once a CPU cycle, where there is
// one. Here it stands still.
func Ticks() int64 { return 0 }
