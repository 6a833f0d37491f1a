package lci_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

func TestStoppedOnFailureIsNotCalled(t *testing.T) {
	lcitest.Options{Mode: lcitest.Processes, Dying: []int{1}}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		told := make(chan int, 1)
		stop := rt.OnFailure(func(*lci.PeerError) { panic("a stopped function was called") })
		rt.OnFailure(func(err *lci.PeerError) { told <- err.Rank })
		stop()
		stop()
		if rt.Rank() == 1 {
			_, _ = rt.Recv(t.Context(), 0, 0, nil)
			os.Exit(1)
		}
		require.NoError(t, rt.Send(t.Context(), 1, 0, nil))
		require.Equal(t, 1, <-told)
	})
}
