//go:build ibv && linux && cgo

package ibv

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric/fabrictest"
	"github.com/golci/golci/server/servertest"
)

var driver = server.Driver{Name: name, Open: Open}

// slow suits Soft-RoCE in an emulated guest.
const slow = 8

func TestContract(t *testing.T)      { servertest.Run(t, servertest.Config{Driver: driver, Slow: slow}) }
func TestProcesses(t *testing.T)     { fabrictest.Run(t, driver, libraryName) }
func BenchmarkPingPong(b *testing.B) { fabrictest.PingPong(b, driver) }

// TestContractOnTheLeastBudget runs as if the completion queue had no entry to
// spare.
func TestContractOnTheLeastBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("a second run of the whole contract")
	}
	open := func(opts server.Options) (server.Server, error) {
		s, err := Open(opts)
		if err == nil {
			s.(*verbsServer).room = budget{own: minOwn}
		}
		return s, err
	}
	servertest.Run(t, servertest.Config{Driver: server.Driver{Name: name, Open: open}, Slow: slow})
}

func TestLockedMemory(t *testing.T) {
	if !fabrictest.IsChild() {
		fabrictest.Child(t).Must()
		return
	}
	limit := func(n uint64) {
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: n, Max: 8 << 20}))
	}
	require.NoError(t, load())
	limit(64 << 10)
	if syscall.Getuid() == 0 { // root may lock any amount
		const nobody = 65534
		require.NoError(t, syscall.Setuid(nobody))
	}
	_, err := Open(fabrictest.Options(0, 2))
	require.ErrorContains(t, err, "512 KiB more")
	require.ErrorContains(t, err, "`ulimit -l` is 64 KiB")

	limit(8 << 20)
	var s server.Server
	for range 4 {
		s, err = Open(fabrictest.Options(0, 64))
		require.NoError(t, err)
		defer s.Close()
	}
	buf := make([]byte, 16<<20)
	_, err = s.Register(buf, server.RemoteRead)
	require.ErrorContains(t, err, "16384 KiB more")
	require.ErrorContains(t, err, "`ulimit -l` is 8192 KiB")
	for range 20 { // each gives back what it locked
		m, err := s.Register(buf[:1<<20], server.RemoteRead)
		require.NoError(t, err)
		m.Close()
	}
}
