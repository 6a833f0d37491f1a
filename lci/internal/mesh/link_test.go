package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

func TestAllDialAtOnce(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		const size = 5
		nets := openJob(t, size, opts)
		for device := range 30 {
			var owners []*owner
			for _, n := range nets {
				owners = append(owners, openDevice(t, n, device))
			}
			var wg sync.WaitGroup
			for rank, o := range owners {
				for peer := range size {
					if peer != rank {
						wg.Go(func() { o.Dial(peer); o.Dial(peer) })
					}
				}
			}
			wg.Wait()
			for rank, o := range owners {
				seen := map[int]bool{rank: true}
				for range size - 1 {
					e := o.next(t)
					require.NoError(t, e.lost)
					require.False(t, seen[e.peer], "linked twice")
					require.Equal(t, greeting(e.peer, device), e.greeting)
					seen[e.peer] = true
				}
			}
			for _, o := range owners {
				require.Empty(t, o.events)
			}
			for _, o := range owners {
				require.NoError(t, o.Close())
			}
		}
	})
}

func TestDialWaitsForTheDevice(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets := openJob(t, 3, opts)
		a := openDevice(t, nets[0], 7)
		openDevice(t, nets[1], 0)
		a.Dial(1)
		a.Dial(2)
		a.hearsNothing(t)

		openDevice(t, nets[1], 7).linked(t, 0)
		a.linked(t, 1)
		nets[2].Close()
		require.ErrorIs(t, a.lost(t, 2), server.ErrHangUp)
	})
}

func TestParkedDiallerThatLeavesIsForgotten(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets := openJob(t, 2, opts)
		a := openDevice(t, nets[0], 0)
		a.Dial(1)
		a.hearsNothing(t)
		before := descriptors(t)
		a.Close()
		awaitDescriptors(t, before-2) // both ends of the socket
		openDevice(t, nets[1], 0).hearsNothing(t)
	})
}

func TestDialToWhatHasGone(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets := openJob(t, 4, opts)
		a := openDevice(t, nets[0], 0)
		openDevice(t, nets[1], 0).Close()
		nets[2].Close()
		openDevice(t, nets[3], 0).Drop(0)
		for peer, want := range map[int]string{1: "device is closed", 2: "refused", 3: "given this rank up"} {
			a.Dial(peer)
			err := a.lost(t, peer)
			require.ErrorIs(t, err, server.ErrHangUp)
			require.ErrorContains(t, err, want)
			a.Dial(peer)
		}
		a.hearsNothing(t)
		_, err := nets[1].Open(0, a)
		require.ErrorContains(t, err, "opened before")
	})
}

func TestHangUpIsSeenBehindUnreadBytes(t *testing.T) {
	nets := openJob(t, 2, options("probe", nil))
	a, b := openDevice(t, nets[0], 0), openDevice(t, nets[1], 0)
	a.Dial(1)
	_, err := a.linked(t, 1).conn.(probeConn).sock.Write([]byte("unread"))
	require.NoError(t, err)
	sock := b.linked(t, 0).conn.(probeConn).sock
	b.hearsNothing(t)

	a.Drop(1)
	require.ErrorIs(t, b.lost(t, 0), server.ErrHangUp)
	got, err := io.ReadAll(sock)
	require.NoError(t, err)
	require.Equal(t, "unread", string(got))
	a.hearsNothing(t)
}

func TestNeitherSideIsLinkedAlone(t *testing.T) {
	errBroken := errors.New("broken")
	for failing := range 2 {
		proceed := make(chan struct{})
		nets := openJob(t, 2, options("probe", func(_ context.Context, rank int) error {
			if rank != failing {
				return nil
			}
			<-proceed
			return errBroken
		}))
		owners := []*owner{openDevice(t, nets[0], 0), openDevice(t, nets[1], 0)}
		owners[0].Dial(1)
		owners[1-failing].hearsNothing(t)
		close(proceed)
		require.ErrorIs(t, owners[failing].lost(t, 1-failing), errBroken)
		require.ErrorIs(t, owners[1-failing].lost(t, failing), server.ErrHangUp)
	}
}

func TestLinkedAlthoughThePeerClosesAtOnce(t *testing.T) {
	overEachSocket(t, func(t *testing.T, opts Options) {
		nets := openJob(t, 2, opts)
		for device := range 200 {
			owners := []*owner{openDevice(t, nets[0], device), openDevice(t, nets[1], device)}
			dialler, closer := device&1, device>>1&1
			owners[dialler].Dial(1 - dialler)
			owners[closer].linked(t, 1-closer)
			owners[closer].Close()
			owners[1-closer].linked(t, closer)
			owners[1-closer].Close()
		}
	})
}

func TestCloseEndsAStalledLink(t *testing.T) {
	stalled := make(chan struct{}, 2)
	nets := openJob(t, 2, options("probe", func(ctx context.Context, _ int) error {
		stalled <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}))
	a, b := openDevice(t, nets[0], 0), openDevice(t, nets[1], 0)
	a.Dial(1)
	<-stalled
	<-stalled
	require.NoError(t, a.Close())
	require.NoError(t, b.Close())
	require.Empty(t, a.events)
	require.Empty(t, b.events)
}

func FuzzOffer(f *testing.F) {
	var good bytes.Buffer
	require.NoError(f, (&offer{Rank: 3, GreetingLen: server.MaxGreeting}).write(&good))
	f.Add(good.Bytes())
	f.Add(bytes.Repeat([]byte{0xff}, good.Len()))
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := readOffer(bytes.NewReader(data), 4)
		if err != nil {
			return
		}
		require.Less(t, o.Rank, uint32(4))
		require.LessOrEqual(t, int(o.GreetingLen), len(o.Greeting))
		var again bytes.Buffer
		require.NoError(t, o.write(&again))
		require.Equal(t, data[:again.Len()], again.Bytes())
	})
}
