package main

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// liveDepth gives the collector a tree of 16 MiB to trace.
const liveDepth = 20

type node struct{ left, right *node }

func newTree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{newTree(depth - 1), newTree(depth - 1)}
}

// keepCollecting runs one garbage collection after another until stop is
// called. It allocates nothing meanwhile, so the allocation counts stay true.
func keepCollecting() (stop func()) {
	live := newTree(liveDepth)
	var stopped atomic.Bool
	var collector sync.WaitGroup
	collector.Go(func() {
		for !stopped.Load() {
			runtime.GC()
		}
		runtime.KeepAlive(live)
	})
	return func() {
		stopped.Store(true)
		collector.Wait()
	}
}
