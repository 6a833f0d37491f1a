//go:build !race

package lci_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server/sim"
)

// collFootprint runs collectives on n ranks, 32 to a host. It returns the heap
// in use and the number of peers, each as a mean over the ranks.
func collFootprint(t *testing.T, n int) (bytes, peers float64) {
	heap := func() float64 {
		runtime.GC()
		runtime.GC() // the second empties sync.Pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var ready sync.WaitGroup
	ready.Add(n)
	before, counts := heap(), make([]int, n)
	measure := sync.OnceFunc(func() {
		ready.Wait()
		bytes = heap() - before
	})
	options := lcitest.Options{Sim: sim.Config{Host: func(rank int) int { return rank / 32 }}, Timeout: 3 * time.Minute}
	options.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
		func() {
			defer ready.Done()
			ctx, me := t.Context(), int32(rt.Rank())
			require.NoError(t, rt.Barrier(ctx))
			v := make([]int32, 2000)
			for _, count := range []int{1, len(v)} {
				v[count-1] = me
				require.NoError(t, rt.Do(ctx, lci.Allreduce(v[:count], v[:count], lci.Sum[int32]())))
				require.EqualValues(t, n*(n-1)/2, v[count-1])
			}
			v[0] = me
			require.NoError(t, rt.Do(ctx, lci.Broadcast(v, 77)))
			require.EqualValues(t, 77, v[0])
			bytes := make([]byte, n)
			for to := range bytes {
				bytes[to] = byte(to + 3*int(me))
			}
			require.NoError(t, rt.Do(ctx, lci.Alltoall(bytes, bytes)))
			for from, b := range bytes {
				if b != byte(int(me)+3*from) {
					t.Fatalf("alltoall gave %d from rank %d", b, from)
				}
			}
			counts[me] = len(rt.Stats()[0].Peers)
		}()
		measure()
	})
	for _, count := range counts {
		peers += float64(count)
	}
	return bytes / float64(n), peers / float64(n)
}

func TestCollectivesOn4096Ranks(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes ten seconds")
	}
	fewBytes, fewPeers := collFootprint(t, 256)
	bytes, peers := collFootprint(t, 4096)
	t.Logf("a rank of 256 has %.1f peers and %.0f bytes; of 4,096, %.1f and %.0f", fewPeers, fewBytes, peers, bytes)
	require.Less(t, peers, 40.0)
	require.Less(t, bytes/peers, 1.5*fewBytes/fewPeers)
}

func TestCollectivesDoNotAllocate(t *testing.T) {
	const n, rounds = 3, 200
	lcitest.Options{Mode: lcitest.Processes}.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
		ctx, counts := t.Context(), []int{1, 1, 1}
		d, s := make([]float64, 30000), make([]float64, 30000)
		var ended cq.Counter
		all := func() {
			for _, op := range [...]lci.Collective{
				lci.Barrier(), lci.Allreduce(d[:1], s[:1], lci.Sum[float64]()), lci.Allreduce(d, s, lci.Sum[float64]()),
				lci.Broadcast(d, 1), lci.Alltoall(d, d), lci.Alltoallv(d[:n], counts, s[:n], counts),
			} {
				next := ended.Count() + 1
				if rt.Do(ctx, op) != nil || rt.PostCollective(op, &ended) != nil || ended.Wait(ctx, next) != nil {
					t.Fatal("a collective failed")
				}
			}
		}
		for range 20 {
			all()
		}
		require.Zero(t, testing.AllocsPerRun(rounds, all))
	})
}
