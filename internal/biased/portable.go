//go:build !linux || !amd64 || race || purego

package biased

import "sync/atomic"

// store is never passed by a later load, so a barrier has nothing to do.
func store(p *atomic.Uint64, v uint64) { p.Store(v) }

func haveBarrier() bool { return true }

func barrier() {}
