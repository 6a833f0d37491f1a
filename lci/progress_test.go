package lci_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// underManualProgress runs body on a lone rank, whose devices only waiters drive.
func underManualProgress(t *testing.T, body func(testing.TB, *lci.Runtime)) {
	lcitest.Options{Config: func(int) lci.Config { return lci.Config{ManualProgress: true} }}.Run(t, 1, body)
}

// soon returns a context that turns a hang into an error.
func soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestHandlerWaitsOnAnotherDeviceOfItsDriver(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		ctx, q := soon(t), cq.New()
		second, err := rt.NewDevice()
		require.NoError(t, err)
		rt.HandleQueue(1, q) // so waiting for q drives both devices
		rt.HandleFunc(2, func(lci.Message) {
			assert.NoError(t, second.Send(ctx, 0, 0, nil))
			_, err := second.Recv(ctx, 0, 0, nil)
			assert.NoError(t, err)
			q.Signal(cq.Status{})
		})
		accepted(t)(rt.PutCopy(0, 2, nil))
		_, err = q.Wait(ctx)
		require.NoError(t, err)
	})
}

func TestQueueOfATagDrivesLaterDevices(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		q := cq.New()
		rt.HandleQueue(1, q)
		later, err := rt.NewDevice()
		require.NoError(t, err)
		accepted(t)(later.PutMD(0, 1, nil, nil))
		_, err = q.Wait(soon(t))
		require.NoError(t, err)
	})
}

func TestCounterOfAHandlerNeedsProgressUntil(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		var handled cq.Counter
		rt.HandleFunc(1, func(lci.Message) { handled.Add(1) })
		accepted(t)(rt.PutMD(0, 1, nil, nil))
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, handled.Wait(brief, 1), context.DeadlineExceeded)
		require.NoError(t, rt.ProgressUntil(soon(t), func() bool { return handled.Count() == 1 }))
	})
}

func TestDeviceOutlivesAPanicInItsWaiter(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		ctx, asked := soon(t), 0
		require.Panics(t, func() {
			_ = rt.ProgressUntil(ctx, func() bool {
				if asked++; asked == 2 {
					panic("the program's")
				}
				return false
			})
		})
		require.NoError(t, rt.Send(ctx, 0, 0, nil))
		_, err := rt.Recv(ctx, 0, 0, nil)
		require.NoError(t, err)
	})
}

// The second message has no handler, so a post that waited would never end.
func TestBlockingPostInAHandlerIsQueuedOnAnyDevice(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		ctx := soon(t)
		second, err := rt.NewDevice()
		require.NoError(t, err)
		for _, team := range []*lci.Team{rt.Team, second.Team} {
			var posted sync.WaitGroup
			posted.Add(1)
			rt.HandleFunc(1, func(lci.Message) {
				defer posted.Done()
				data := pattern(1, 1<<20)
				_, err := team.PutMD(0, 2, data, nil, lci.Blocking(ctx))
				assert.NoError(t, err)
				clear(data)
			})
			accepted(t)(rt.PutCopy(0, 1, nil))
			posted.Wait()
			q := cq.New()
			rt.HandleQueue(2, q)
			st, err := q.Wait(ctx)
			require.NoError(t, err)
			require.Equal(t, pattern(1, 1<<20), st.Data)
			rt.HandleQueue(2, nil)
		}
	})
}

func TestBlockingPostBesideAHandlerWaits(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		running, release := make(chan struct{}), make(chan struct{})
		defer close(release)
		rt.HandleFunc(1, func(lci.Message) {
			close(running)
			<-release
		})
		accepted(t)(rt.PutCopy(0, 1, nil))
		<-running
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := rt.PutMD(0, 2, make([]byte, 1<<20), nil, lci.Blocking(brief))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

// The first handler would be buried under the second if it ran that one itself.
func TestWaitingHandlerRunsNoHandlerOfAnotherDevice(t *testing.T) {
	underManualProgress(t, func(t testing.TB, rt *lci.Runtime) {
		ctx, received := soon(t), make(chan struct{})
		second, err := rt.NewDevice()
		require.NoError(t, err)
		var ended cq.Counter
		rt.HandleFunc(1, func(lci.Message) {
			_, err := second.Recv(ctx, 0, 0, nil)
			close(received)
			ended.Signal(cq.Status{Err: err})
		})
		rt.HandleFunc(2, func(lci.Message) {
			err := second.Send(ctx, 0, 0, nil)
			select {
			case <-received:
			case <-ctx.Done():
				err = ctx.Err()
			}
			ended.Signal(cq.Status{Err: err})
		})
		accepted(t)(second.PutCopy(0, 2, nil))
		accepted(t)(rt.PutCopy(0, 1, nil))
		require.NoError(t, rt.ProgressUntil(t.Context(), func() bool { return ended.Count() == 2 }))
		require.NoError(t, ended.Err())
	})
}

// The device has gone to sleep by the time of the post, and nothing else wakes it.
func TestEagerPostSignalsBesideAStuckHandler(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		finished := make(chan struct{})
		if rt.Rank() == 1 {
			must(t)(rt.PutCopy(0, 1, nil, lci.Blocking(t.Context())))
			_, err := rt.Recv(t.Context(), 0, 3, nil)
			require.NoError(t, err)
			return
		}
		rt.HandleFunc(1, func(lci.Message) {
			defer close(finished)
			time.Sleep(50 * time.Millisecond)
			signalled := make(chan struct{})
			_, err := rt.PostSend(1, 2, nil, cq.Func(func(cq.Status) { close(signalled) }), lci.AlwaysSignal())
			assert.NoError(t, err)
			arrives(soon(t), t, signalled)
		})
		<-finished
		require.NoError(t, rt.Send(t.Context(), 1, 3, nil))
	})
}
