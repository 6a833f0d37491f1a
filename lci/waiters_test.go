package lci_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// amongWaiters runs body on a lone rank, with one processor and with several.
func amongWaiters(t *testing.T, body func(context.Context, testing.TB, *lci.Runtime)) {
	for _, n := range []int{1, 4} {
		t.Run(fmt.Sprint("GOMAXPROCS=", n), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(n))
			lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				body(ctx, t, rt)
			})
		})
	}
}

// chatter has n goroutines pass messages round, with tags from 100 on, for long
// enough that the background goroutine leaves the device to them. It then calls
// meanwhile, and returns when they have all stopped.
func chatter(ctx context.Context, t testing.TB, rt *lci.Runtime, n int, meanwhile func()) {
	var stop atomic.Bool
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			// An empty message goes round last.
			for message := []byte{1}; len(message) > 0; {
				st, err := rt.Recv(ctx, 0, uint64(100+i), message)
				if message = st.Data; !assert.NoError(t, err) || stop.Load() {
					message = nil
				}
				assert.NoError(t, rt.Send(ctx, 0, uint64(100+(i+1)%n), message))
			}
		})
	}
	assert.NoError(t, rt.Send(ctx, 0, 100, []byte{1}))
	time.Sleep(5 * time.Millisecond)
	meanwhile()
	stop.Store(true)
	wg.Wait()
}

// arrives reports a failure unless c is closed before ctx ends.
func arrives(ctx context.Context, t testing.TB, c <-chan struct{}) {
	select {
	case <-c:
	case <-ctx.Done():
		t.Error("nobody drove the device")
	}
}

func TestBackgroundTakesOverFromManyWaiters(t *testing.T) {
	amongWaiters(t, func(ctx context.Context, t testing.TB, rt *lci.Runtime) {
		handled := make(chan struct{})
		rt.HandleFunc(1, func(lci.Message) { close(handled) })
		chatter(ctx, t, rt, 4, func() {})
		accepted(t)(rt.PutCopy(0, 1, nil))
		arrives(ctx, t, handled)
	})
}

func TestParkedReceiveOutlastsManyWaiters(t *testing.T) {
	amongWaiters(t, func(ctx context.Context, t testing.TB, rt *lci.Runtime) {
		received := make(chan struct{})
		go func() {
			defer close(received)
			_, err := rt.Recv(ctx, 0, 1, nil)
			assert.NoError(t, err)
		}()
		chatter(ctx, t, rt, 4, func() {})
		require.NoError(t, rt.Send(ctx, 0, 1, nil))
		arrives(ctx, t, received)
	})
}

func TestStuckHandlersOfWaitersStopNoProgress(t *testing.T) {
	amongWaiters(t, func(ctx context.Context, t testing.TB, rt *lci.Runtime) {
		const waiters = 4
		release := make(chan struct{})
		chatter(ctx, t, rt, waiters, func() {
			defer close(release)
			for tag := range uint64(waiters + 2) { // each can hold one waiter up
				begun := make(chan struct{})
				rt.HandleFunc(tag, func(lci.Message) {
					close(begun)
					<-release
				})
				accepted(t)(rt.PutCopy(0, tag, nil))
				arrives(ctx, t, begun)
			}
		})
	})
}

// A handler may end the goroutine of a blocking call, which then never returns.
func TestBackgroundTakesOverFromEndedWaiters(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		rt.HandleFunc(1, func(lci.Message) { runtime.Goexit() })
		for range 2 {
			var waiter sync.WaitGroup
			accepted(t)(rt.PutCopy(0, 1, nil))
			waiter.Go(func() { _, _ = rt.Recv(soon(t), 0, 1, nil) })
			waiter.Wait()
		}
		handled := make(chan struct{})
		rt.HandleFunc(2, func(lci.Message) { close(handled) })
		rt.SetManualProgress(false)
		time.Sleep(20 * time.Millisecond)
		accepted(t)(rt.PutCopy(0, 2, nil))
		arrives(soon(t), t, handled)
	})
}
