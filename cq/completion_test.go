package cq_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/pool"
)

func TestQueueIsFirstInFirstOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q cq.Queue
		var pushed, popped uint64
		for _, n := range rapid.SliceOf(rapid.IntRange(-40, 40)).Draw(t, "steps") {
			for range n {
				q.Signal(cq.Status{Tag: pushed})
				pushed++
			}
			batch := make([]cq.Status, max(-n, 0))
			got := q.PopBatch(batch)
			require.Equal(t, min(len(batch), int(pushed-popped)), got)
			for _, s := range batch[:got] {
				require.Equal(t, popped, s.Tag)
				popped++
			}
			require.Equal(t, int(pushed-popped), q.Len())
		}
	})
}

// Consumers that keep giving up must not swallow the wake-ups of the others.
func TestQueueDeliversEachStatusOnce(t *testing.T) {
	const producers, each = 4, 5000
	var q cq.Queue
	var seen [producers * each]atomic.Int32
	var left atomic.Int32
	left.Store(producers * each)
	ctx, finished := context.WithTimeout(t.Context(), time.Minute)
	defer finished()
	var all sync.WaitGroup
	for p := range producers {
		all.Go(func() {
			for i := range each {
				q.Signal(cq.Status{Tag: uint64(p*each + i)})
			}
		})
		all.Go(func() {
			for ctx.Err() == nil {
				wait, cancel := context.WithTimeout(ctx, time.Microsecond+time.Duration(p%2)*time.Hour)
				if s, err := q.Wait(wait); err == nil {
					assert.Equal(t, int32(1), seen[s.Tag].Add(1))
					if left.Add(-1) == 0 {
						finished()
					}
				}
				cancel()
			}
		})
	}
	all.Wait()
	require.Zero(t, left.Load())
}

func TestSyncGathersRounds(t *testing.T) {
	s := cq.NewSync(2)
	failure := errors.New("failure")
	s.Signal(cq.Status{Tag: 1})
	_, ok := s.Test(nil)
	require.False(t, ok)
	go func() {
		s.Signal(cq.Status{Tag: 2})
		s.Signal(cq.Status{Tag: 3, Err: failure})
		s.Signal(cq.Status{Tag: 4})
	}()
	round, err := s.Wait(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, []cq.Status{{Tag: 1}, {Tag: 2}}, round)
	round, err = s.Wait(t.Context(), round[:0])
	require.ErrorIs(t, err, failure)
	require.Len(t, round, 2)
}

func TestCounter(t *testing.T) {
	var c cq.Counter
	var p pool.Pool
	packet, _ := p.Get(1)
	first := errors.New("first")
	go func() {
		c.Signal(cq.Status{Packet: packet})
		c.Signal(cq.Status{Err: first})
		c.Signal(cq.Status{Err: errors.New("second")})
	}()
	require.ErrorIs(t, c.Wait(t.Context(), 3), first)
	require.Zero(t, p.InUse())
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, c.Wait(ctx, 4), context.DeadlineExceeded)
}

func TestChanKeepsOrderPastItsBuffer(t *testing.T) {
	c := cq.NewChan(2)
	for i := range uint64(100) {
		c.Signal(cq.Status{Tag: i})
	}
	for i := range uint64(100) {
		require.Equal(t, i, (<-c.C).Tag)
	}
}
