package flow_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/examples/taskflow/engine"
	"github.com/golci/golci/examples/taskflow/flow"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// Unlike a factorisation, these programs overwrite what other ranks have read.
func TestRandomProgramsRunAsIfInOrder(t *testing.T) {
	exampletest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		e, err := engine.New(t.Context(), rt)
		require.NoError(t, err)
		for seed, size := range []int{1, 100, 5000} {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			g := flow.New(e)
			blocks, want := make([]*flow.Block, 10), make([][]float64, 10)
			for i := range blocks {
				blocks[i], want[i] = g.Block(i%rt.Size(), size), make([]float64, size)
			}
			for task := range 200 {
				mix := func(out []float64, in [][]float64) error {
					for i := range out {
						out[i] = math.Mod(3*out[i]+5*in[0][i]+7*in[1][i]+float64(task+i), 1009)
					}
					return nil
				}
				out, a, b := random.IntN(10), random.IntN(10), random.IntN(10)
				g.Task(mix, blocks[out], blocks[a], blocks[b])
				require.NoError(t, mix(want[out], [][]float64{want[a], want[b]}))
			}
			require.NoError(t, g.Run(t.Context(), 3))
			for i := rt.Rank(); i < len(blocks); i += rt.Size() {
				require.Equal(t, want[i], g.Data(blocks[i]))
			}
		}
	})
}

func TestKernelErrorEndsRun(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		e, err := engine.New(t.Context(), rt)
		require.NoError(t, err)
		g, broken := flow.New(e), errors.New("broken")
		b := g.Block(0, 1)
		g.Task(func([]float64, [][]float64) error { return broken }, b)
		g.Task(func([]float64, [][]float64) error { panic("it ran after a failure") }, b)
		require.ErrorIs(t, g.Run(t.Context(), 1), broken)
	})
}
