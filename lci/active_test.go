package lci_test

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/pool"
)

func TestActiveMessagesWaitForARouteAndKeepTheirOrder(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx, sizes := t.Context(), thresholdSizes()
		for i, n := range sizes {
			for tag := range uint64(2) {
				if n > pool.MaxSize || i%2 == 0 {
					accepted(t)(rt.PutMD(1-rt.Rank(), tag, pattern(i, n), nil, lci.Queued()))
					continue
				}
				packet, err := rt.Packet(n)
				require.NoError(t, err)
				copy(packet.Bytes(), pattern(i, n))
				accepted(t)(rt.PutB(1-rt.Rank(), tag, packet, nil, lci.Queued()))
			}
		}
		require.NoError(t, rt.Barrier(ctx))
		queues := [2]*cq.Queue{cq.New(), cq.New()}
		rt.HandleQueue(0, queues[0])
		rt.HandleFunc(1, func(m lci.Message) { queues[1].Signal(cq.Status{Rank: m.Rank, Data: m.Data, Packet: m.Keep()}) })
		for _, q := range queues {
			for i, n := range sizes {
				st, err := q.Wait(ctx)
				require.NoError(t, err)
				require.Equal(t, 1-rt.Rank(), st.Rank)
				require.True(t, bytes.Equal(pattern(i, n), st.Data), "%d bytes", n)
				require.Equal(t, n <= pool.MaxSize && i%2 == 1, st.Packet != pool.Packet{})
				require.NoError(t, st.Packet.Release())
			}
		}
		require.NoError(t, rt.Flush(ctx))
		require.NoError(t, rt.Barrier(ctx))
		require.Zero(t, rt.Stats()[0].Packets)
	})
}

func TestPutBHandsThePacketBack(t *testing.T) {
	onEachNetwork(t, 1, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		q := cq.New()
		packet, _ := rt.Packet(3)
		copy(packet.Bytes(), "abc")
		result, err := rt.PutB(0, 1, packet, q)
		require.NoError(t, err)
		require.Equal(t, lci.Posted, result)
		require.Nil(t, packet.Bytes())
		st, err := q.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, "abc", string(st.Packet.Bytes()))
		require.NoError(t, st.Packet.Release())
	})
}

func TestAllocatorAndLimitRefuseToTheSender(t *testing.T) {
	cfg := lci.Config{MaxPutMD: 1 << 20, Allocator: func(_ int, tag uint64, size int) ([]byte, error) {
		if tag == 1 {
			return nil, errors.New("not today")
		}
		return make([]byte, size, size+7), nil
	}}
	onEachNetwork(t, 2, cfg, func(t testing.TB, rt *lci.Runtime) {
		wait, other, q := lci.Blocking(t.Context()), 1-rt.Rank(), cq.New()
		rt.HandleQueue(0, q)
		rt.HandleQueue(1, q)
		_, err := rt.PutMD(other, 0, make([]byte, 1<<20+1), nil, wait)
		require.ErrorIs(t, err, lci.ErrRefused)
		require.ErrorContains(t, err, "MaxPutMD")
		for _, n := range []int{0, 8, 1 << 20} {
			_, err = rt.PutMD(other, 1, pattern(n, n), nil, wait)
			require.ErrorContains(t, err, "not today")
			_, err = rt.PutMDParts(other, 1, nil, [][]byte{pattern(n, n)}, nil, wait)
			require.ErrorIs(t, err, lci.ErrRefused)
			must(t)(rt.PutMD(other, 0, pattern(n, n), nil, wait))
			st, err := q.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, n+7, cap(st.Data))
			require.True(t, bytes.Equal(pattern(n, n), st.Data))
		}
		require.NoError(t, rt.Barrier(t.Context()))
	})
}

func TestPutMDParts(t *testing.T) {
	many := make([]int, 500)
	many[250] = 3
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		q := cq.New()
		rt.HandleQueue(1, q)
		for _, sizes := range [][]int{{}, {0, 1, 2}, {100_000, 0, 5, 70_000}, many} {
			parts := [][]byte{}
			for i, n := range sizes {
				parts = append(parts, pattern(i, n))
			}
			must(t)(rt.PutMDParts(1-rt.Rank(), 1, []byte("header"), parts, nil, lci.Blocking(t.Context())))
			st, err := q.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, "header", string(st.Data))
			require.Equal(t, parts, st.Parts)
		}
		require.NoError(t, rt.Barrier(t.Context()))
	})
}

// A run of small messages is handed over together. Some of its handlers keep
// their packets, and one ends its goroutine.
func TestRunOfSmallMessages(t *testing.T) {
	const n = 100
	lcitest.Options{Config: func(int) lci.Config { return lci.Config{ManualProgress: true} }}.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		var got [][]byte
		var kept []pool.Packet
		rt.HandleFunc(1, func(m lci.Message) {
			if len(got)%3 == 0 {
				kept, got = append(kept, m.Keep()), append(got, m.Data)
			} else {
				got = append(got, bytes.Clone(m.Data))
			}
			if len(got) == 5 {
				runtime.Goexit()
			}
		})
		var want [][]byte
		for round := range 4 {
			for i := range n {
				want = append(want, pattern(len(want), 1+i%64))
				if round == 1 {
					must(t)(rt.PutMD(0, 1, want[len(want)-1], nil))
				} else {
					must(t)(rt.PutCopy(0, 1, want[len(want)-1]))
				}
			}
			for len(got) < len(want) {
				var progress sync.WaitGroup
				progress.Go(func() { rt.Progress() })
				progress.Wait()
			}
		}
		require.Equal(t, want, got)
		for _, packet := range kept {
			require.NoError(t, packet.Release())
		}
		require.Zero(t, rt.Stats()[0].Packets)
	})
}

// Each handler waits for a message that only another tag's handler sends.
func TestHandlersMayBlock(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx, other := t.Context(), 1-rt.Rank()
		finished, inner := make(chan string, 1), make(chan struct{})
		rt.HandleFunc(1, func(lci.Message) {
			<-inner
			st, err := rt.Recv(ctx, other, 9, nil, lci.Grow())
			assert.NoError(t, err)
			finished <- string(st.Data[:4])
		})
		rt.HandleFunc(2, func(lci.Message) {
			close(inner)
			assert.NoError(t, rt.Send(ctx, other, 9, append([]byte("done"), make([]byte, 1<<18)...)))
		})
		accepted(t)(rt.PutMD(other, 1, nil, nil))
		accepted(t)(rt.PutMD(other, 2, nil, nil))
		select {
		case text := <-finished:
			require.Equal(t, "done", text)
		case <-ctx.Done():
			t.Fatal("the handlers are stuck")
		}
		require.NoError(t, rt.Barrier(ctx))
	})
}

func TestHandlerOfADeviceTakesPrecedence(t *testing.T) {
	onEachNetwork(t, 1, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		var general, special atomic.Int32
		rt.HandleFunc(1, func(m lci.Message) { general.Add(1 << m.Device) })
		for range 2 {
			_, err := rt.NewDevice()
			require.NoError(t, err)
		}
		rt.Device(2).HandleFunc(1, func(m lci.Message) { special.Add(1 << m.Device) })
		for i := range 3 {
			must(t)(rt.Device(i).PutMD(0, 1, nil, nil))
			require.NoError(t, rt.Device(i).ProgressUntil(t.Context(), func() bool { return (general.Load()|special.Load())>>i != 0 }))
		}
		require.Equal(t, []int32{3, 4}, []int32{general.Load(), special.Load()})
	})
}
