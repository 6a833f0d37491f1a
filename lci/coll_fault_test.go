package lci_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

func TestCollectiveDisagreement(t *testing.T) {
	for _, n := range []int{2, 3, 7, 18} {
		lcitest.Options{Sim: collNetwork(rand.New(rand.NewPCG(uint64(n), 6)), n)}.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
			d, s := make([]int64, 9000), slices.Repeat([]int64{1}, 9000)
			sum, ones := lci.Sum[int64](), slices.Repeat([]int{1}, n)
			skewed := append([]int{2, 0}, ones[2:]...)
			reduce := func(count int) lci.Collective { return lci.Allreduce(d[:count], s[:count], sum) }
			first := lci.NewOp("first", func(a, _ int64) int64 { return a })
			for _, odd := range []int{0, n - 1} {
				for i, c := range []struct {
					most, odd lci.Collective
					invalid   bool // on the odd rank
					text      string
				}{
					{reduce(1), reduce(2), false, "size"},
					{reduce(1), reduce(0), false, "size"},
					{reduce(1), reduce(9000), false, "size"},
					{reduce(9000), reduce(500), false, "size"},
					{reduce(9000), reduce(8999), false, "size"},
					{lci.Barrier(), reduce(500), false, "which collective"},
					{lci.Broadcast(d[:1], odd), lci.Broadcast(s[:1], n-1-odd), false, "root"},
					{lci.Broadcast(d, n-1-odd), lci.Broadcast(s, odd), false, "root"},
					{reduce(4), lci.Allreduce(d[:4], s[:4], lci.Max[int64]()), false, "operation"},
					{reduce(4), lci.Allreduce(d[:4], s[:4], first), false, "operation"},
					{reduce(1), lci.Allreduce(make([]float64, 1), []float64{1}, lci.Sum[float64]()), false, "element type"},
					{lci.Allgatherv(d[:n], ones, s[:1]), lci.Allgatherv(d[:n], skewed, s[:skewed[odd]]), false, "counts"},
					{lci.Gatherv(d[:n], ones, s[:1], n-1-odd), lci.Gatherv(nil, nil, s[:2], n-1-odd), false, "count"},
					{lci.Scatterv(d[:1], s[:n], ones, n-1-odd), lci.Scatterv(d[:0], nil, nil, n-1-odd), false, "count"},
					{lci.Alltoallv(d[:n], ones, s[:n], ones), lci.Alltoallv(d[:n], ones, s[:n], skewed), false, "count"},
					{lci.Broadcast(d, 0), lci.Broadcast(d, n), true, ""},
					{reduce(2), lci.Allreduce(d[:1], s[:2], sum), true, ""},
					{reduce(2), lci.Allreduce(d[:2], s[:2], lci.Op[int64]{}), true, ""},
					{lci.Alltoall(d[:n], s[:n]), lci.Alltoall(d[:n+1], s[:n+1]), true, ""},
					{lci.Allgatherv(d[:n], ones, s[:1]), lci.Allgatherv(d[:n], ones[1:], s[:1]), true, ""},
					{lci.Allgatherv(d[:n], ones, s[:1]), lci.Allgatherv(d[:n], append([]int{3, -1}, ones[2:]...), s[:1]), true, ""},
					{lci.Allgatherv(d[:n], ones, s[:1]), lci.Allgatherv(d[:n+1], ones, s[:1]), true, ""},
					{lci.Allgather(d[:n], s[:1]), lci.Allgather(d[:n], s[:2]), true, ""},
					{lci.Barrier(), lci.Collective{}, true, ""},
				} {
					op, want := c.most, lci.ErrMismatch
					if rt.Rank() == odd {
						if op = c.odd; c.invalid {
							want = lci.ErrInvalid
						}
					} else if c.invalid {
						c.text = fmt.Sprint("rank ", odd, " ")
					}
					err := rt.Do(t.Context(), op)
					require.ErrorIs(t, err, want, "case %d", i)
					require.ErrorContains(t, err, c.text, "case %d", i)
					require.True(t, slices.Max(d) == 0 && slices.Min(s) == 1, "case %d changed a buffer", i)
				}
			}
			require.ErrorIs(t, rt.PostCollective(lci.Barrier(), nil), lci.ErrInvalid)
			if rt.Rank() == 0 { // it starts nothing, so the team stays in step
				require.ErrorIs(t, rt.PostCollective(lci.Barrier(), cq.New(), lci.Grow()), lci.ErrInvalid)
			}
			require.NoError(t, rt.Do(t.Context(), reduce(1)))
			require.EqualValues(t, n, d[0])
		})
	}
}

// blamed returns the world rank that a collective's error names.
func blamed(t testing.TB, err error) int {
	peer, ok := errors.AsType[*lci.PeerError](err)
	require.True(t, ok, "%v names no rank", err)
	return peer.Rank
}

// collUntilFailure runs collectives until one fails, and returns its error. It
// calls tick before each, and overwrites the buffers after each, which lets the
// race detector see a late access.
func collUntilFailure(ctx context.Context, t testing.TB, team *lci.Team, tick func()) error {
	n, queue := team.Size(), cq.New()
	d, s := make([]int64, 5000*n), make([]int64, 5000*n)
	ops := []lci.Collective{
		lci.Barrier(), lci.Allreduce(d, s, lci.Sum[int64]()), lci.Broadcast(d, n-1), lci.Alltoall(d, s),
		lci.Gather(d, s[:5000], 0), lci.Allreduce(d[:1], s[:1], lci.Sum[int64]()), lci.Scatter(d[:5000], s, n/2),
	}
	for i := 0; ; i++ {
		tick()
		var err error
		if op := ops[i%len(ops)]; (i+team.Rank())%3 != 0 {
			err = team.Do(ctx, op)
		} else {
			require.NoError(t, team.PostCollective(op, queue))
			status, waitErr := queue.Wait(t.Context())
			require.NoError(t, waitErr)
			err = status.Err
		}
		clear(d)
		clear(s)
		if err != nil {
			t.Cleanup(func() { require.Zero(t, queue.Len(), "a collective ended twice") })
			return err
		}
	}
}

// shrinkUntilWhole shrinks team until a collective works, and returns the
// world ranks that took part.
func shrinkUntilWhole(ctx context.Context, team *lci.Team) ([]int, error) {
	for {
		next, err := team.Shrink(ctx)
		if err != nil {
			return nil, err
		}
		_ = team.Close() // the world refuses
		team = next
		members := make([]int, team.Size())
		err = team.Do(ctx, lci.Allgather(members, []int{team.WorldRank(team.Rank())}))
		if _, ok := errors.AsType[*lci.PeerError](err); !ok {
			return members, err
		}
	}
}

// runKillable runs a simulated job in which body may kill ranks. A killed rank
// runs on, with all its peers gone. No rank closes before all have returned.
func runKillable(t *testing.T, n int, network func(rank int) server.Network, body func(testing.TB, *lci.Runtime)) {
	var running sync.WaitGroup
	running.Add(n)
	var wg sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for rank := range n {
		rt, err := lci.Config{Network: network(rank)}.Open(ctx)
		require.NoError(t, err)
		wg.Go(func() {
			defer rt.Close()
			defer running.Wait()
			defer running.Done()
			body(boundedTB{t, ctx}, rt)
		})
	}
	wg.Wait()
}

type boundedTB struct {
	testing.TB
	ctx context.Context
}

func (b boundedTB) Context() context.Context { return b.ctx }

func TestDeathDuringCollective(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 7))
		n := 2 + rng.IntN(8)
		victim, moment, delay := rng.IntN(n), rng.IntN(9), time.Duration(rng.IntN(300))*time.Microsecond
		job := sim.New(n, collNetwork(rng, n))
		runKillable(t, n, job.Network, func(t testing.TB, rt *lci.Runtime) {
			ticks := 0
			err := collUntilFailure(t.Context(), t, rt.Team, func() {
				if ticks++; rt.Rank() == victim && ticks == moment+1 {
					time.AfterFunc(delay, func() { job.Kill(victim) })
				}
			})
			if rt.Rank() != victim {
				require.Equal(t, victim, blamed(t, err), "seed %d: %v", seed, err)
				require.Equal(t, victim, blamed(t, rt.Barrier(t.Context())), "seed %d", seed)
			}
		})
	}
}

// Survivors that close as soon as they fail must not get the blame.
func TestDeathOfProcessDuringCollective(t *testing.T) {
	for _, name := range realServers() {
		for _, shrink := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/shrink=", shrink), func(t *testing.T) {
				const victim = 2
				config := func(int) lci.Config { return lci.Config{Servers: name} }
				lcitest.Options{Mode: lcitest.Processes, Config: config, Dying: []int{victim}}.Run(t, 5, func(t testing.TB, rt *lci.Runtime) {
					if rt.Rank() == victim {
						time.AfterFunc(30*time.Millisecond, func() { os.Exit(3) })
					}
					err := collUntilFailure(t.Context(), t, rt.Team, func() {})
					if !shrink {
						require.Equal(t, victim, blamed(t, err), "%v", err)
						return
					}
					members, err := shrinkUntilWhole(t.Context(), rt.Team)
					require.NoError(t, err)
					require.Equal(t, []int{0, 1, 3, 4}, members)
				})
			})
		}
	}
}

func TestCancelledCollective(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 8))
		n := 2 + rng.IntN(8)
		quitter, delay := rng.IntN(n), time.Duration(rng.IntN(3000))*time.Microsecond
		var failed sync.WaitGroup
		failed.Add(n)
		lcitest.Options{Sim: collNetwork(rng, n)}.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
			ctx := t.Context()
			if rt.Rank() == quitter {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, delay)
				defer cancel()
			}
			err := collUntilFailure(ctx, t, rt.Team, func() {})
			failed.Done()
			if rt.Rank() == quitter {
				require.ErrorIs(t, err, context.DeadlineExceeded)
				err = rt.Barrier(t.Context())
			}
			require.ErrorIs(t, err, lci.ErrAbandoned)
			require.Equal(t, quitter, blamed(t, err))
			failed.Wait()
			members, err := shrinkUntilWhole(t.Context(), rt.Team)
			require.NoError(t, err)
			require.Len(t, members, n)
		})
	}
}

func TestFailureOfACollectiveAsksNoAllocator(t *testing.T) {
	config := func(int) lci.Config {
		return lci.Config{Allocator: func(_ int, tag uint64, _ int) ([]byte, error) {
			t.Errorf("the allocator was asked for tag %d, which the program never sent", tag)
			return nil, errors.ErrUnsupported
		}}
	}
	lcitest.Options{Config: config}.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		ctx := soon(t)
		require.NoError(t, rt.Barrier(ctx))
		if rt.Rank() != 0 {
			require.ErrorIs(t, rt.Barrier(ctx), lci.ErrAbandoned)
		}
		members, err := shrinkUntilWhole(ctx, rt.Team)
		require.NoError(t, err)
		require.Len(t, members, 3)
	})
}
