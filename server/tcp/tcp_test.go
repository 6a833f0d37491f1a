package tcp

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

func open(t testing.TB) *tcpServer {
	s, err := Open(server.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s.(*tcpServer)
}

// link gives s a connection over loopback, and returns the socket's other end.
func link(t testing.TB, s *tcpServer, peer int) (*conn, net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	far, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { far.Close() })
	near, err := l.Accept()
	require.NoError(t, err)
	c, err := s.Link(t.Context(), peer, near)
	require.NoError(t, err)
	c.Start()
	return c.(*conn), far
}

// pollUntil gathers events until done reports true.
func pollUntil(t testing.TB, s *tcpServer, done func(*server.Events) bool) *server.Events {
	all := new(server.Events)
	for deadline := time.Now().Add(30 * time.Second); !done(all); {
		require.True(t, time.Now().Before(deadline), "timed out")
		old := len(all.Frames)
		s.Poll(all)
		for i := old; i < len(all.Frames); i++ {
			all.Frames[i].Body = bytes.Clone(all.Frames[i].Body)
		}
	}
	return all
}

func isDown(ev *server.Events) bool { return len(ev.Down) > 0 }

func write(t testing.TB, sock net.Conn, b []byte) {
	_, err := sock.Write(b)
	require.NoError(t, err)
}

func chunk(dst []byte, token uint64, data string) []byte {
	return append(frames.AppendControl(dst, frames.Control{Kind: kindChunk, Head: uint32(len(data)), Tag: token}), data...)
}

func TestStreamCutAtEveryByte(t *testing.T) {
	s := open(t)
	c, far := link(t, s, 1)
	stream := chunk(frames.Append(chunk(frames.Append(nil, 1, 2, []byte("first")), 7, "abc"), 3, 4, nil), 7, "de")
	for cut := range stream {
		place := make([]byte, 5)
		require.True(t, c.Transfer(&server.Transfer{Op: server.Receive, ID: 9, Token: 7, Local: place}))
		write(t, far, stream[:cut])
		polls := 0
		ev := pollUntil(t, s, func(ev *server.Events) bool {
			if polls++; polls == 3 {
				write(t, far, stream[cut:])
			}
			return len(ev.Done) > 0
		})
		require.Equal(t, &server.Events{
			Frames: []server.Frame{{Peer: 1, Head: 1, Tag: 2, Body: []byte("first")}, {Peer: 1, Head: 3, Tag: 4, Body: []byte{}}},
			Done:   []server.Done{{ID: 9}},
		}, ev)
		require.Equal(t, "abcde", string(place))
	}
}

func TestBadBytes(t *testing.T) {
	for want, stream := range map[string][]byte{
		"longer than":    frames.AppendHeader(nil, 0, 0, frameLimit(0)+1),
		"unknown kind 9": frames.AppendControl(nil, frames.Control{Kind: 9}),
		"the token 0x8":  chunk(nil, 8, "a"),
		"chunk of 0":     chunk(nil, 7, ""),
		"lacks 2":        chunk(chunk(nil, 7, "a"), 7, "bcd"),
	} {
		s := open(t)
		c, far := link(t, s, 1)
		c.Transfer(&server.Transfer{Op: server.Receive, Token: 7, Local: make([]byte, 3)})
		write(t, far, append(frames.Append(nil, 1, 2, nil), stream...))
		ev := pollUntil(t, s, isDown)
		require.ErrorContains(t, ev.Down[0].Err, want)
		require.Len(t, ev.Frames, 1)
		require.Equal(t, []server.Done{{Err: ev.Down[0].Err}}, ev.Done)
		require.ErrorIs(t, c.Control(func(uintptr) {}), net.ErrClosed)
	}
}

// FuzzStream checks that no bytes overrun a Receive or leave it without a Done.
func FuzzStream(f *testing.F) {
	f.Add(chunk(frames.Append(chunk(nil, 7, "abc"), 1, 2, []byte("x")), 7, "defgh"))
	f.Add(chunk(nil, 7, "too long for it"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := open(t)
		c, far := link(t, s, 1)
		buf := make([]byte, 24)
		c.Transfer(&server.Transfer{Op: server.Receive, Token: 7, Local: buf[8:16]})
		go func() {
			_, _ = far.Write(stream) // fails if the server has hung up
			far.Close()
		}()
		require.Len(t, pollUntil(t, s, isDown).Done, 1)
		require.Equal(t, make([]byte, 16), append(buf[:8:8], buf[16:]...))
	})
}

func TestShutEndsUnderFlood(t *testing.T) {
	s := open(t)
	c, far := link(t, s, 1)
	go func() {
		flood := bytes.Repeat(frames.Append(nil, 0, 0, make([]byte, 4000)), 100)
		for err := error(nil); err == nil; {
			_, err = far.Write(flood)
		}
	}()
	pollUntil(t, s, func(ev *server.Events) bool { return len(ev.Frames) > 0 })
	cause := errors.New("enough")
	c.Shut(cause)
	require.Equal(t, []server.Down{{Peer: 1, Err: cause}}, pollUntil(t, s, isDown).Down)
}

func TestIdlePeersHoldNoBuffer(t *testing.T) {
	const peers = 3 * maxBatch
	s := open(t)
	var conns []*conn
	for peer := range peers {
		c, far := link(t, s, peer)
		conns = append(conns, c)
		write(t, far, frames.Append(nil, 0, 0, nil))
	}
	held := func() (n int) {
		for _, c := range conns {
			n += (cap(c.in) + cap(c.out)) / c.server.buffers.size
		}
		return n
	}
	for _, c := range conns {
		require.True(t, c.Send(0, 0, nil))
		require.LessOrEqual(t, held(), maxBatch)
	}
	pollUntil(t, s, func(ev *server.Events) bool {
		require.LessOrEqual(t, held(), maxBatch+maxDirect)
		return len(ev.Frames) == peers
	})
	require.True(t, s.Arm(new(server.Sleep)))
	require.Zero(t, held())
}

func TestBusyPeersAreReadDirectly(t *testing.T) {
	s := open(t)
	var conns []*conn
	var socks []net.Conn
	for peer := range 2 * maxDirect {
		c, far := link(t, s, peer)
		conns, socks = append(conns, c), append(socks, far)
	}
	for _, peer := range []int{2, 3, 0, 1, 2} {
		for range 2 * promoteAt {
			write(t, socks[peer], frames.Append(nil, 0, 0, nil))
			pollUntil(t, s, func(ev *server.Events) bool { return len(ev.Frames) > 0 })
		}
		require.True(t, slices.Equal(conns[peer:peer+1], s.watch.direct))
	}
}

func TestLinkNeedsDescriptor(t *testing.T) {
	a, _ := net.Pipe()
	_, err := open(t).Link(t.Context(), 3, a)
	require.ErrorContains(t, err, "rank 3")
}
