package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/server"
)

func descriptors(t *testing.T) int {
	dir, err := os.Open("/dev/fd")
	require.NoError(t, err)
	defer dir.Close()
	all, err := dir.Readdirnames(0)
	require.NoError(t, err)
	return len(all)
}

func awaitDescriptors(t *testing.T, atMost int) {
	t.Helper()
	for end := time.Now().Add(forever); descriptors(t) > atMost; time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(end), "%d descriptors are open, not %d", descriptors(t), atMost)
	}
}

func TestOpeningCostsTheSameAtAnySize(t *testing.T) {
	if !abstractSockets {
		t.Skip("without abstract sockets, every rank reads every card")
	}
	for size, most := range map[int]int{1: 0, 4: 5, 64: 5, 512: 5} {
		nets := openJob(t, size, options("probe", nil))
		for _, n := range nets {
			require.LessOrEqual(t, n.job.Operations(), most)
			require.Equal(t, nets[0].Host(), n.Host())
			require.Empty(t, n.addrs)
			require.Empty(t, n.plan.Remote)
			for _, held := range n.held {
				require.IsType(t, new(net.UnixListener), held)
			}
		}
		for _, n := range nets {
			n.Close()
		}
	}
}

func TestOneHostListensOnLoopback(t *testing.T) {
	for _, n := range openJob(t, 2, options("tcp", nil)) {
		c, err := n.card(t.Context(), n.Rank())
		require.NoError(t, err)
		require.Len(t, c.Addrs, 1)
		require.True(t, c.Addrs[0].Addr().IsLoopback())
	}
}

func TestEverythingIsReturned(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		use := func() {
			nets := openJob(t, 3, opts)
			a, b, parked := openDevice(t, nets[0], 0), openDevice(t, nets[1], 0), openDevice(t, nets[2], 1)
			parked.Dial(0)
			a.Dial(1)
			a.linked(t, 1)
			b.linked(t, 0)
			for rank, o := range []*owner{a, b, parked} {
				require.NoError(t, o.Close())
				require.NoError(t, nets[rank].Close())
				require.True(t, nets[rank].job.(*job).closed.Load())
			}
		}
		use() // starts Go's poller
		before := descriptors(t)
		use()
		require.Equal(t, before, descriptors(t))
	})
}

func TestRanksThatDisagreeFail(t *testing.T) {
	for odd, want := range map[string][]string{
		"tcp": {"chose probe but rank 1 chose tcp", "chose tcp but rank"},
		"^*":  {"rank 1 has no usable server", "tcp: excluded by LCI_SERVERS"},
	} {
		_, errs := tryOpen(t, newLauncher(3), func(rank int) Options {
			return options(map[int]string{0: "probe", 1: odd, 2: "probe"}[rank], nil)
		})
		require.ErrorContains(t, errs[0], want[0])
		require.ErrorContains(t, errs[1], want[1])
	}
}

func TestAnotherWireVersionIsRefused(t *testing.T) {
	l := newLauncher(2)
	l.forge = func(_ int, value []byte) []byte { return bytes.Replace(value, []byte(`"v":`), []byte(`"v":9`), 1) }
	_, errs := tryOpen(t, l, func(int) Options { return options("probe", nil) })
	for _, err := range errs {
		require.ErrorAs(t, err, new(*auth.VersionError))
	}
}

func TestAnotherSecretIsRefused(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets, errs := tryOpen(t, newLauncher(2), func(rank int) Options {
			opts := opts
			opts.Secret = []string{"one", "another"}[rank]
			return opts
		})
		require.NoError(t, errors.Join(errs...))
		a, b := openDevice(t, nets[0], 0), openDevice(t, nets[1], 0)
		a.Dial(1)
		require.ErrorIs(t, a.lost(t, 1), auth.ErrSecret)
		b.hearsNothing(t)
	})
}

func TestOpenEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	j := &job{launcher: newLauncher(2)}
	_, err := Open(ctx, j, options("tcp", nil))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, j.closed.Load())
}

func TestStrangersDisturbNothing(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets := openJob(t, 2, opts)
		a, b := openDevice(t, nets[0], 0), openDevice(t, nets[1], 0)
		random := rand.NewChaCha8([32]byte{})
		for _, held := range nets[1].held {
			addr := held.(net.Listener).Addr()
			for i := range 100 {
				sock, err := net.Dial(addr.Network(), addr.String())
				require.NoError(t, err)
				defer sock.Close()
				garbage := make([]byte, i%4*50) // some say nothing, or too little
				_, _ = random.Read(garbage)
				if i%8 > 4 {
					copy(garbage, "gLCI\x01\x00\x00\x00")
				}
				_, _ = sock.Write(garbage)
			}
		}
		b.hearsNothing(t)
		a.Dial(1)
		a.linked(t, 1)
		b.linked(t, 0)
	})
}

func FuzzCard(f *testing.F) {
	f.Add([]byte(`{"v":2,"n":"AAAA","b":"x","c":"tcp","a":["[::1]:80"]}`))
	f.Add([]byte(`{"v":1,"a":7}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseCard(data); err == nil {
			require.EqualValues(t, server.WireVersion, c.Version)
		}
	})
}

func TestRanksOfAHostAgreeOnItsName(t *testing.T) {
	nets := openJob(t, 16, options("probe", nil))
	stops, errs := make([]func(), len(nets)), make([]error, len(nets))
	var wg sync.WaitGroup
	for rank, n := range nets {
		if abstractSockets {
			n.host = fmt.Sprint("unnamed ", rank)
		}
		wg.Go(func() { stops[rank], errs[rank] = n.nameHost(t.Context()) })
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs...))
	for rank, n := range nets {
		stops[rank]()
		require.Equal(t, nets[0].Host(), n.Host())
	}
}
