package am_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/amlayer/am"
	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// One message starts a chain that goes on long after all ranks are in Quiesce.
func TestQuiesceOutlastsAChain(t *testing.T) {
	const laps = 100
	exampletest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		l, err := am.New(t.Context(), rt)
		require.NoError(t, err)
		var visits atomic.Int64
		var hop am.Method[int, struct{}]
		hop = am.Define(l, func(_, left int) (struct{}, error) {
			if visits.Add(1); left == 1 {
				return struct{}{}, nil
			}
			return struct{}{}, hop.Send((rt.Rank()+1)%rt.Size(), left-1)
		})
		require.NoError(t, l.Quiesce()) // hop is set everywhere
		if rt.Rank() == 0 {
			require.NoError(t, hop.Send(0, laps*rt.Size()))
		}
		require.NoError(t, l.Quiesce())
		require.EqualValues(t, laps, visits.Load())
		require.NoError(t, l.Close())
	})
}

func TestHandlerErrorEndsTheLayer(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		l, err := am.New(t.Context(), rt)
		require.NoError(t, err)
		broken := errors.New("broken")
		_, err = am.Define(l, func(int, int) (int, error) { return 0, broken }).Call(0, 0)
		require.ErrorIs(t, err, broken)
		require.ErrorIs(t, l.Quiesce(), broken)
	})
}
