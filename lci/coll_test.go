package lci_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

// A collTrial gives each rank its part in one collective, and a check of the
// result against a serial computation.
type collTrial func(rank int) (op lci.Collective, check func() error)

// A collAlgebra is an element type with an operation.
type collAlgebra[T comparable] struct {
	op     lci.Op[T]
	fn     func(a, b T) T
	random func(*rand.Rand) T
}

// composeAffine composes two maps x → v[0]x + v[1], which does not commute.
func composeAffine(a, b [3]byte) [3]byte { return [3]byte{a[0] * b[0], a[0]*b[1] + a[1], a[2] + b[2]} }

var (
	collSums   = collAlgebra[uint64]{lci.Sum[uint64](), func(a, b uint64) uint64 { return a + b }, (*rand.Rand).Uint64}
	collAffine = collAlgebra[[3]byte]{lci.NewOp("affine", composeAffine), composeAffine, func(rng *rand.Rand) [3]byte {
		v := rng.Uint32()
		return [3]byte{byte(v) | 1, byte(v >> 8), byte(v >> 16)}
	}}
)

var collKinds = []string{"broadcast", "reduce", "allreduce", "reduce-scatter", "reduce-scatterv", "gather", "gatherv",
	"scatter", "scatterv", "allgather", "allgatherv", "alltoall", "alltoallv"}

// trial makes a collective of n ranks whose blocks have about count elements.
func (a collAlgebra[T]) trial(rng *rand.Rand, kind string, n, count int) collTrial {
	root, inPlace, shift := rng.IntN(n), rng.IntN(2) == 0, rng.IntN(3)-1
	draw := func() (counts []int) {
		for range n {
			c := count
			if kind[len(kind)-1] == 'v' {
				c = min(rng.IntN(4), 1) * rng.IntN(3*count+1)
			}
			counts = append(counts, c)
		}
		return counts
	}
	data := func(counts ...int) (blocks [][]T) {
		for _, c := range counts {
			block := make([]T, c)
			for i := range block {
				block[i] = a.random(rng)
			}
			blocks = append(blocks, block)
		}
		return blocks
	}
	counts, extra := draw(), rng.IntN(n)
	src, want := make([][]T, n), make([][]T, n)
	sent, expected := make([][]int, n), make([][]int, n)
	blocks := data(counts...)
	all := slices.Concat(blocks...)
	switch kind {
	case "broadcast":
		for rank := range n {
			src[rank], want[rank] = make([]T, len(all)), all
		}
		src[root], inPlace, shift = all, true, 0
	case "reduce", "allreduce", "reduce-scatter", "reduce-scatterv":
		if kind == "reduce" || kind == "allreduce" {
			all = append(all, data(extra)[0]...)
		}
		src[0], all = all, slices.Clone(all)
		for rank := 1; rank < n; rank++ {
			src[rank] = data(len(all))[0]
			for i, v := range src[rank] {
				all[i] = a.fn(all[i], v)
			}
		}
		for rank, rest := 0, all; rank < n; rank++ {
			if kind == "allreduce" || kind == "reduce" && rank == root {
				want[rank] = all
			} else if kind != "reduce" {
				want[rank], rest = rest[:counts[rank]], rest[counts[rank]:]
			}
		}
	case "gather", "gatherv":
		src, want[root] = blocks, all
	case "scatter", "scatterv":
		src[root], want = all, blocks
	case "allgather", "allgatherv":
		src, want = blocks, slices.Repeat([][]T{all}, n)
	default:
		for from := range n {
			sent[from] = draw()
			for to, block := range data(sent[from]...) {
				src[from], want[to] = append(src[from], block...), append(want[to], block...)
				expected[to] = append(expected[to], len(block))
			}
		}
	}

	return func(rank int) (lci.Collective, func() error) {
		s, d := slices.Clone(src[rank]), make([]T, len(want[rank]))
		if inPlace {
			both := make([]T, max(len(s), len(d))+2)
			s, d = both[1:][:copy(both[1:], s)], both[1+shift:][:len(d)]
		}
		var rootCounts []int
		if rank == root {
			rootCounts = counts
		}
		op := map[string]lci.Collective{
			"broadcast":       lci.Broadcast(d, root),
			"reduce":          lci.Reduce(d, s, a.op, root),
			"allreduce":       lci.Allreduce(d, s, a.op),
			"reduce-scatter":  lci.ReduceScatter(d, s, a.op),
			"reduce-scatterv": lci.ReduceScatterv(d, s, counts, a.op),
			"gather":          lci.Gather(d, s, root),
			"gatherv":         lci.Gatherv(d, rootCounts, s, root),
			"scatter":         lci.Scatter(d, s, root),
			"scatterv":        lci.Scatterv(d, s, rootCounts, root),
			"allgather":       lci.Allgather(d, s),
			"allgatherv":      lci.Allgatherv(d, counts, s),
			"alltoall":        lci.Alltoall(d, s),
			"alltoallv":       lci.Alltoallv(d, expected[rank], s, sent[rank]),
		}[kind]
		return op, func() error {
			if !slices.Equal(d, want[rank]) || !inPlace && !slices.Equal(s, src[rank]) {
				return fmt.Errorf("wrong data after %s of %d × %d %T, root %d, in place %v, shift %d", kind, n, count, *new(T), root, inPlace, shift)
			}
			return nil
		}
	}
}

// collTrials returns collectives at sizes on both sides of the thresholds
// between algorithms, in random order.
func collTrials(rng *rand.Rand, n int) (trials []collTrial) {
	for _, kind := range collKinds {
		counts := []int{rng.IntN(3), 31 + rng.IntN(34), 512/n + rng.IntN(3) - 1, 200 + rng.IntN(3000/n)}
		if n <= 6 {
			counts = append(counts, 4096+rng.IntN(9000))
		}
		for _, count := range counts {
			if rng.IntN(n) >= 6 { // large teams share the cases among them
				continue
			}
			if rng.IntN(2) == 0 {
				trials = append(trials, collSums.trial(rng, kind, n, count))
			} else {
				trials = append(trials, collAffine.trial(rng, kind, n, count))
			}
		}
	}
	rng.Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
	return trials
}

// runCollTrials has up to four collectives under way at once. A rank may block
// where others post.
func runCollTrials(t testing.TB, team *lci.Team, trials []collTrial) {
	rng := rand.New(rand.NewPCG(uint64(team.Rank()), 0))
	var posted uint64
	var ended cq.Counter
	for batch := range slices.Chunk(trials, 4) {
		var checks []func() error
		for _, trial := range batch {
			op, check := trial(team.Rank())
			if checks = append(checks, check); rng.IntN(2) == 0 {
				require.NoError(t, team.Do(t.Context(), op))
			} else {
				require.NoError(t, team.PostCollective(op, &ended))
				posted++
			}
		}
		require.NoError(t, ended.Wait(t.Context(), posted))
		for _, check := range checks {
			require.NoError(t, check())
		}
	}
	require.Equal(t, posted, ended.Count())
}

// collNetwork returns a network with a random placement and ways to move data.
func collNetwork(rng *rand.Rand, n int) sim.Config {
	hosts, width, placement := make([]int, n), 1+rng.IntN(6), rng.IntN(4)
	for rank := range hosts {
		hosts[rank] = []int{0, rank / width, rank % width, rng.IntN(width)}[placement]
	}
	link := func() sim.Link { return sim.Link{Bulk: server.Bulk(rng.IntN(3)), MaxFrame: 1024 << rng.IntN(6)} }
	return sim.Config{Seed: rng.Uint64(), Host: func(rank int) int { return hosts[rank] }, Local: link(), Remote: link(),
		Faults: sim.Faults{Refuse: 0.05, Partial: 0.05}}
}

func TestCollectivesAgreeWithSerial(t *testing.T) {
	for n := 1; n <= 33; n++ {
		if testing.Short() && n > 9 && n != 17 {
			continue
		}
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(n), 1))
			trials := collTrials(rng, n)
			lcitest.Options{Sim: collNetwork(rng, n)}.Run(t, n, func(t testing.TB, rt *lci.Runtime) { runCollTrials(t, rt.Team, trials) })
		})
	}
}

// Rings and pipelines, on hosts that are out of rank order.
func TestLargeCollectives(t *testing.T) {
	const n = 5
	rng := rand.New(rand.NewPCG(2, 2))
	trials := []collTrial{collSums.trial(rng, "broadcast", n, 15000), collSums.trial(rng, "broadcast", n, 35000)}
	for _, kind := range collKinds {
		trials = append(trials, collSums.trial(rng, kind, n, 6001), collSums.trial(rng, kind, n, 6001))
	}
	network := sim.Config{Host: func(rank int) int { return rank % 2 }, Local: sim.Link{Bulk: server.RMA}}
	lcitest.Options{Sim: network}.Run(t, n, func(t testing.TB, rt *lci.Runtime) { runCollTrials(t, rt.Team, trials) })
}

// Trees that relay small blocks, and more peers than are served at once.
func TestCollectivesOfManyRanks(t *testing.T) {
	for _, n := range []int{19, 32, 67} {
		rng := rand.New(rand.NewPCG(uint64(n), 11))
		var trials []collTrial
		for _, kind := range []string{"gather", "scatter", "alltoall", "gatherv", "scatterv", "alltoallv"} {
			trials = append(trials, collSums.trial(rng, kind, n, 1+700/n))
		}
		lcitest.Options{Sim: collNetwork(rng, n)}.Run(t, n, func(t testing.TB, rt *lci.Runtime) { runCollTrials(t, rt.Team, trials) })
	}
}

func TestCollectivesOnRealServers(t *testing.T) {
	for _, name := range realServers() {
		for _, n := range []int{2, 3} {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				config := func(int) lci.Config { return lci.Config{Servers: name} }
				lcitest.Options{Mode: lcitest.Processes, Config: config}.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
					runCollTrials(t, rt.Team, collTrials(rand.New(rand.NewPCG(uint64(n), 3)), n))
				})
			})
		}
	}
}

func TestCollectivesOnExclusiveDevice(t *testing.T) {
	const n = 4
	trials := collTrials(rand.New(rand.NewPCG(4, 4)), n)
	lcitest.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
		dev, err := rt.NewExclusiveDevice()
		require.NoError(t, err)
		queue := cq.New()
		for i, trial := range trials {
			op, check := trial(rt.Rank())
			if i%2 == rt.Rank()%2 {
				require.NoError(t, dev.Do(t.Context(), op))
			} else {
				require.NoError(t, dev.PostCollective(op, queue, lci.WithValue(i)))
				require.NoError(t, dev.ProgressUntil(t.Context(), func() bool { return queue.Len() > 0 }))
				status, _ := queue.Pop()
				require.Equal(t, cq.Status{Kind: cq.Collective, Value: i}, status)
			}
			require.NoError(t, check())
		}
	})
}

func TestFloatingPointIsReproducible(t *testing.T) {
	const n = 7
	for _, count := range []int{100, 2000, 40000} {
		var results [2 * n][]float64
		for run := range 2 {
			network := sim.Config{Seed: uint64(run), Host: func(rank int) int { return rank % 3 }, Faults: sim.Faults{Refuse: 0.2, Partial: 0.2}}
			lcitest.Options{Sim: network}.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
				rng, v := rand.New(rand.NewPCG(uint64(rt.Rank()), 5)), make([]float64, count)
				for i := range v {
					v[i] = math.Ldexp(rng.NormFloat64(), rng.IntN(40))
				}
				require.NoError(t, rt.Do(t.Context(), lci.Allreduce(v, v, lci.Sum[float64]())))
				results[run*n+rt.Rank()] = v
			})
		}
		for _, v := range results {
			require.Equal(t, lci.Bytes(results[0]), lci.Bytes(v))
		}
	}
}

// A call of the same form as the one before it reuses that one's preparation,
// with other buffers and other data.
func TestRepeatedCollectives(t *testing.T) {
	for n := 1; n <= 4; n++ {
		rng := rand.New(rand.NewPCG(uint64(n), 12))
		var trials []collTrial
		for _, kind := range collKinds {
			for _, count := range []int{0, 1, 1, 2, 700, 1500} {
				for range 4 {
					trials = append(trials, collSums.trial(rng, kind, n, count))
				}
				trials = append(trials, collAffine.trial(rng, kind, n, count), collAffine.trial(rng, kind, n, count))
			}
		}
		lcitest.Run(t, n, func(t testing.TB, rt *lci.Runtime) {
			for _, trial := range trials {
				op, check := trial(rt.Rank())
				require.NoError(t, rt.Do(t.Context(), op))
				require.NoError(t, check())
			}
		})
	}
}

// The preparation that is kept for the next call holds none of the buffers.
func TestCollectiveLetsGoOfItsBuffers(t *testing.T) {
	lcitest.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		dst, src := new([64]int64), new([64]int64)
		weakDst, weakSrc := weak.Make(dst), weak.Make(src)
		require.NoError(t, rt.Do(t.Context(), lci.Alltoall(dst[:], src[:])))
		runtime.GC()
		require.Nil(t, weakDst.Value())
		require.Nil(t, weakSrc.Value())
	})
}

func TestOpOnPointersPanics(t *testing.T) {
	require.Panics(t, func() { lci.NewOp("first", func(a, _ *int) *int { return a }) })
}

// A lone rank has nothing to do for a call in place, unlike for the next one.
func TestLoneRankRepeatsOutOfPlace(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		or := lci.Or[byte]()
		for name, op := range map[string]func(dst, src []byte) lci.Collective{
			"reduce":    func(dst, src []byte) lci.Collective { return lci.Reduce(dst, src, or, 0) },
			"allreduce": func(dst, src []byte) lci.Collective { return lci.Allreduce(dst, src, or) },
			"allgather": lci.Allgather[byte],
		} {
			for _, n := range thresholdSizes() {
				dst, src := make([]byte, n), pattern(n, n)
				require.NoError(t, rt.Do(t.Context(), op(src, src)))
				require.NoError(t, rt.Do(t.Context(), op(dst, src)))
				require.True(t, slices.Equal(src, dst), "%s of %d bytes", name, n)
			}
		}
	})
}
