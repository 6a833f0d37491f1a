package lci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// The ranks take turns, as if the network were slow: the receiver polls once, and
// small messages then take all the room and credit that this has freed.
func TestFloodStarvesNoLargeSend(t *testing.T) {
	const maxTurns = 2000
	for _, name := range realServers() {
		t.Run(name, func(t *testing.T) {
			cfg, size := lci.Config{Servers: name, ManualProgress: true}, 150<<10
			if name != "shm" { // the window of a job of 16 ranks
				cfg.Budget, size = 8<<20, 250<<10
			}
			turn, back := make(chan struct{}), make(chan struct{})
			var received cq.Counter
			lcitest.Options{Mode: lcitest.OneProcess, Config: func(int) lci.Config { return cfg }}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
				small, large := make([]byte, 2000), make([]byte, size)
				rt.HandleFunc(1, func(lci.Message) {})
				require.NoError(t, rt.Barrier(t.Context()))
				if rt.Rank() == 1 {
					_, err := rt.PostRecv(0, 2, large, &received)
					for range turn {
						rt.Progress()
						back <- struct{}{}
					}
					require.NoError(t, err)
					return
				}
				defer close(turn)
				for i := 0; received.Count() == 0; i++ {
					require.Less(t, i, maxTurns, "the send has not arrived")
					for result := lci.Done; result != lci.Retry; {
						var err error
						result, err = rt.PutCopy(1, 1, small)
						require.NoError(t, err)
					}
					if i == 0 {
						accepted(t)(rt.PostSend(1, 2, large, nil, lci.Queued()))
					}
					turn <- struct{}{}
					<-back
				}
			})
		})
	}
}
