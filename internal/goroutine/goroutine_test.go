package goroutine

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// deep calls fn on a stack that has had to grow.
func deep(depth int, fn func() uint64) uint64 {
	if depth == 0 {
		runtime.Gosched()
		return fn()
	}
	return deep(depth-1, fn)
}

func TestNumbersAreSteadyAndDistinct(t *testing.T) {
	const n = 100
	for _, self := range []func() uint64{Self, traced} {
		numbers, end := make(chan uint64), make(chan struct{})
		var wg sync.WaitGroup
		for range n {
			wg.Go(func() {
				first := self()
				assert.Equal(t, first, deep(1000, self))
				numbers <- first
				<-end
			})
		}
		seen := map[uint64]bool{}
		for range n {
			seen[<-numbers] = true
		}
		close(end)
		wg.Wait()
		require.Len(t, seen, n)
		require.NotContains(t, seen, uint64(0))
	}
}

func TestPrefetchNeverFaults(t *testing.T) {
	ended := make(chan Place)
	go func() { ended <- Here() }()
	gone, here := <-ended, Here()
	runtime.GC()
	for _, p := range []Place{here, gone, {}, {^uintptr(0), ^uintptr(0)}} {
		Prefetch(p)
	}
	if here != (Place{}) {
		assert.EqualValues(t, Self(), here.Record)
		assert.NotEqual(t, gone.Stack, here.Stack)
	}
}
