//go:build integration && unix

// Package jobtest runs whole jobs of real processes on the servers that
// LCI_SERVERS allows, for what every fabric must do.
package jobtest

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

var processes = lcitest.Options{Mode: lcitest.Processes}

// exchange passes size bytes from the lower rank to the higher, and back.
func exchange(t testing.TB, team *lci.Team, peer, size int) error {
	buf := make([]byte, size)
	if team.Rank() < peer {
		if err := team.Send(t.Context(), peer, 0, buf); err != nil {
			return err
		}
	}
	if _, err := team.Recv(t.Context(), peer, 0, buf); err != nil || team.Rank() < peer {
		return err
	}
	return team.Send(t.Context(), peer, 0, buf)
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Rank 0 waits in Recv, and rank 1 outside the library. Falling asleep takes a
// while and the other rank may end it early, so one quiet second is enough.
func TestIdleJobSleeps(t *testing.T) {
	processes.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		const most = time.Second / 100
		require.NoError(t, exchange(t, rt.Team, 1-rt.Rank(), 1<<20))
		received := make(chan error, 1)
		if rt.Rank() == 0 {
			go func() {
				_, err := rt.Recv(t.Context(), 1, 1, nil)
				received <- err
			}()
		}
		used := most
		for try := 0; try < 8 && used >= most; try++ {
			before := cpuTime(t)
			time.Sleep(time.Second)
			used = cpuTime(t) - before
		}
		t.Logf("%v of CPU in a second", used)
		require.Less(t, used, most)

		require.NoError(t, exchange(t, rt.Team, 1-rt.Rank(), 8))
		if rt.Rank() == 0 {
			require.NoError(t, <-received)
		} else {
			require.NoError(t, rt.Send(t.Context(), 0, 1, nil))
		}
	})
}

// The victim dies with transfers under way, but between two calls: the software
// devices of libfabric and libpsm2 share locks and queues that a death within a
// call leaves blocked. Package faulttest kills at any moment.
func TestKilledPeerBecomesAnError(t *testing.T) {
	options := processes
	options.Dying = []int{2}
	options.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == 2 {
			rt.SetManualProgress(true)
			for peer := range 2 {
				require.NoError(t, exchange(t, rt.Team, peer, 1<<20))
			}
			for peer := range 2 {
				_, err := rt.Recv(t.Context(), peer, 0, make([]byte, 1<<20))
				require.NoError(t, err)
				_, err = rt.PostSend(peer, 0, make([]byte, 1<<20), nil, lci.Queued())
				require.NoError(t, err)
			}
			rt.Progress()
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		var err error
		for err == nil {
			err = exchange(t, rt.Team, 2, 1<<20)
		}
		var dead *lci.PeerError
		require.ErrorAs(t, err, &dead)
		require.Equal(t, 2, dead.Rank)
		require.NoError(t, exchange(t, rt.Team, 1-rt.Rank(), 1<<20))
	})
}

func TestFurtherRuntimesAndDevices(t *testing.T) {
	processes.Run(t, 2, func(t testing.TB, first *lci.Runtime) {
		peer := 1 - first.Rank()
		for range 2 {
			rt, err := lci.Open(t.Context())
			require.NoError(t, err)
			device, err := rt.NewDevice()
			require.NoError(t, err)
			for _, team := range []*lci.Team{rt.Team, device.Team, first.Team} {
				require.NoError(t, exchange(t, team, peer, 100<<10))
			}
			require.NoError(t, rt.Close())
		}
	})
}
