//go:build unix

package fabric

import (
	"bytes"
	"context"
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/golci/golci/server"
)

const testSize = 40

func newHub(t require.TestingT, rank int, cfg Config) *Hub {
	cfg.PacketSize, cfg.Packets, cfg.PeerPackets = 2048, 64, 32
	cfg.Transfers, cfg.PeerTransfers = 8, 4
	h, err := NewHub(server.Options{Rank: rank, Size: testSize, Job: [16]byte{7}}, cfg)
	require.NoError(t, err)
	return h
}

func closing(t *testing.T, h *Hub) *Hub {
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return h
}

func start(h *Hub, rank int) *Peer {
	p := h.NewPeer(rank, server.Caps{})
	p.Start()
	return p
}

// packets returns n packets from rank 1, each with one frame tagged in turn.
func packets(t require.TestingT, n int) (all [][]byte) {
	h := newHub(t, 1, Config{})
	p := start(h, 0)
	for i := range n {
		require.True(t, p.Send(0, uint64(i), bytes.Repeat([]byte{byte(i)}, 10)))
		pk := h.Take()[0]
		all = append(all, bytes.Clone(pk.Data))
		pk.Release()
	}
	require.NoError(t, h.Close())
	return all
}

func TestFramesShareAPacketUntilItIsFull(t *testing.T) {
	h := closing(t, newHub(t, 0, Config{}))
	p := start(h, 1)
	for _, n := range []int{0, 8, 100, h.MaxFrame(), 0} {
		require.True(t, p.Send(0, 0, make([]byte, n)))
	}
	require.Len(t, h.Take(), 3)
	require.Empty(t, h.Take())
}

func TestPacketsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHub(t, 0, Config{})
		defer h.Close()
		sent := packets(t, 30)
		var ev server.Events
		next := 0
		for i, packet := range rapid.Permutation(sent).Draw(t, "order") {
			h.Deliver(&ev, packet)
			if i < len(sent)-1 && rapid.Bool().Draw(t, "same Poll") {
				continue
			}
			h.Finish(&ev, true)
			for _, f := range ev.Frames {
				require.Equal(t, server.Frame{Peer: 1, Tag: uint64(next), Body: bytes.Repeat([]byte{byte(next)}, 10)}, f)
				next++
			}
			ev.Reset()
		}
		require.Equal(t, len(sent), next)
	})
}

func TestStrangersAreDropped(t *testing.T) {
	h := closing(t, newHub(t, 0, Config{}))
	p, good := start(h, 1), packets(t, 1)[0]
	var ev server.Events
	for at, value := range map[int]byte{0: 8, rankOffset - 1: 1, rankOffset: 0, rankOffset + 1: 1, rankOffset + 3: 0xff} {
		bad := bytes.Clone(good)
		bad[at] = value
		h.Deliver(&ev, bad)
	}
	h.Deliver(&ev, good[:headerSize-1])
	require.Empty(t, ev.Frames)
	require.NoError(t, p.Err())
	h.Deliver(&ev, good)
	require.Len(t, ev.Frames, 1)
}

func TestBadPacketsShutTheirSender(t *testing.T) {
	sent := packets(t, 3)
	for name, arrivals := range map[string][][]byte{
		"cut":         {sent[0][:len(sent[0])-1]},
		"twice":       {sent[0], sent[0]},
		"twice early": {sent[2], sent[2]},
	} {
		h := closing(t, newHub(t, 0, Config{}))
		for _, packet := range arrivals {
			h.Deliver(new(server.Events), packet)
		}
		require.ErrorContains(t, start(h, 1).Err(), "bad packet from rank 1", name)
	}
}

func FuzzDeliver(f *testing.F) {
	sent := packets(f, 2)
	f.Add(sent[0], sent[1])
	f.Add(sent[1], sent[0])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		h := closing(t, newHub(t, 0, Config{}))
		var ev server.Events
		h.Deliver(&ev, first)
		h.Deliver(&ev, second)
		for _, f := range ev.Frames {
			require.True(t, f.Peer > 0 && f.Peer < testSize)
			require.LessOrEqual(t, len(f.Body), h.MaxFrame())
		}
	})
}

func TestStalledPeersStarveNobody(t *testing.T) {
	h := closing(t, newHub(t, 0, Config{}))
	for rank := 1; rank < testSize; rank++ {
		p := start(h, rank)
		require.NotNil(t, p.BeginReceive(0))
		for p.BeginReceive(0) != nil {
			require.LessOrEqual(t, p.transfers[inward], h.cfg.PeerTransfers)
		}
		require.NotNil(t, p.Begin(0))
		require.NotNil(t, p.Borrow())
		for p.Borrow() != nil {
			require.LessOrEqual(t, p.packets, h.cfg.PeerPackets)
		}
	}
	require.LessOrEqual(t, len(h.packets.all), h.cfg.Packets+testSize+extraPackets)
}

func TestDownComesLast(t *testing.T) {
	shuts, aborted, cause := 0, false, errors.New("cause")
	h := closing(t, newHub(t, 0, Config{Shut: func(*Peer) { shuts++ }, Abort: func(*Peer) bool { return aborted }}))
	p, sent := start(h, 1), packets(t, 2)
	require.NotNil(t, p.Begin(5))
	require.True(t, p.Send(0, 0, nil))
	p.Shut(cause)
	p.Shut(errors.New("another"))
	require.Equal(t, 1, shuts)
	require.False(t, p.Send(0, 0, nil))
	require.Empty(t, h.Take())

	var ev server.Events
	for range 3 {
		h.Finish(&ev, true)
	}
	require.True(t, ev.Empty(), "the library may still touch the buffer")
	require.True(t, h.Busy())
	aborted = true
	h.Deliver(&ev, sent[0])
	h.Finish(&ev, true)
	h.Deliver(&ev, sent[1])
	h.Finish(&ev, true)
	require.Len(t, ev.Frames, 1)
	require.Equal(t, []server.Done{{ID: 5, Err: cause}}, ev.Done)
	require.Equal(t, []server.Down{{Peer: 1, Err: cause}}, ev.Down)
	require.False(t, h.Busy())
}

func TestDownComesThoughTheLibraryNeverRunsDry(t *testing.T) {
	h := closing(t, newHub(t, 0, Config{}))
	start(h, 1).Shut(server.ErrHangUp)
	var ev server.Events
	for range maxSettle {
		h.Finish(&ev, false)
	}
	require.Empty(t, ev.Down)
	h.Finish(&ev, false)
	require.Len(t, ev.Down, 1)
}

type keyedConn struct {
	*Peer
}

func (keyedConn) Transfer(*server.Transfer) bool { return false }

func TestRegions(t *testing.T) {
	registered := 0
	h := newHub(t, 0, Config{
		Register: func(r *Region) error {
			if r.Access == 0 {
				return LockError(len(r.Buf), syscall.ENOMEM)
			}
			registered++
			r.Key = append(r.Key, "key"...)
			return nil
		},
		Deregister: func(*Region) { registered-- },
	})
	buf := make([]byte, 3000)
	_, err := h.Register(buf, 0)
	require.ErrorIs(t, err, syscall.ENOMEM)
	require.ErrorContains(t, err, "3 KiB")
	require.ErrorContains(t, err, "`ulimit -l`")

	require.Zero(t, testing.AllocsPerRun(100, func() {
		m, _ := h.Register(buf, server.RemoteRead)
		m.Close()
	}))
	m, err := h.Register(buf, server.RemoteRead)
	require.NoError(t, err)
	require.Equal(t, "key", string(m.AppendKey(nil, keyedConn{start(h, 1)})))
	require.Empty(t, m.AppendKey(nil, keyedConn{start(closing(t, newHub(t, 0, Config{})), 1)}))
	require.NoError(t, h.Close())
	require.Zero(t, registered)
}

func TestExchange(t *testing.T) {
	exchange := func(ctx context.Context, input string) ([]byte, error) {
		ours, theirs := net.Pipe()
		defer ours.Close()
		go func() {
			if _, err := theirs.Read(make([]byte, 16)); err == nil && input != "" {
				_, _ = theirs.Write([]byte(input))
				theirs.Close()
			}
		}()
		return Exchange(ctx, ours, []byte("mine"))
	}
	got, err := exchange(t.Context(), "\x02\x00hi and more")
	require.NoError(t, err)
	require.Equal(t, "hi", string(got))
	_, err = exchange(t.Context(), "\x03\x00hi")
	require.ErrorContains(t, err, "EOF")
	_, err = exchange(t.Context(), "\xff\xff")
	require.ErrorContains(t, err, "too many")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = exchange(ctx, "")
	require.ErrorIs(t, err, context.Canceled)
}
