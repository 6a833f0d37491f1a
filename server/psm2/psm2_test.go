//go:build psm2 && linux && cgo

package psm2

import (
	"net"
	"os"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
	"github.com/golci/golci/server/internal/fabric/fabrictest"
	"github.com/golci/golci/server/servertest"
)

var driver = server.Driver{Name: name, Open: Open}

func TestContract(t *testing.T)      { servertest.Run(t, servertest.Config{Driver: driver}) }
func TestProcesses(t *testing.T)     { fabrictest.Run(t, driver, libraryName) }
func BenchmarkPingPong(b *testing.B) { fabrictest.PingPong(b, driver) }

// TestContractWithOneCredit has the window of a job too large for the shared
// queues.
func TestContractWithOneCredit(t *testing.T) {
	if testing.Short() {
		t.Skip("a second run of the whole contract")
	}
	servertest.Run(t, servertest.Config{Driver: driver, Slow: 4, Adjust: func(o *server.Options) { o.Size = 300 }})
}

func openRank(t *testing.T, opts server.Options) *psmServer {
	s, err := open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func sockets(t *testing.T) (socks [2]net.Conn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "link")
		socks[i], err = net.FileConn(file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		t.Cleanup(func() { socks[i].Close() })
	}
	return socks
}

// link returns a's connection to b, and b's to a.
func link(t *testing.T, a, b *psmServer) (ab, ba server.Conn) {
	socks := sockets(t)
	var wg sync.WaitGroup
	var errs [2]error
	wg.Go(func() { ab, errs[0] = a.Link(t.Context(), b.opts.Rank, socks[0]) })
	ba, errs[1] = b.Link(t.Context(), a.opts.Rank, socks[1])
	wg.Wait()
	require.Equal(t, [2]error{}, errs)
	ab.Start()
	ba.Start()
	return ab, ba
}

// drive polls the servers until done reports true of their events.
func drive(t *testing.T, done func(*server.Events) bool, servers ...*psmServer) {
	var ev server.Events
	for deadline := time.Now().Add(time.Minute); !done(&ev); {
		require.True(t, time.Now().Before(deadline), "nothing happens")
		ev.Reset()
		for _, s := range servers {
			s.Poll(&ev)
		}
		require.Empty(t, ev.Down)
	}
}

// Twelve full windows would overfill the receiver's queue, and Flush would spin.
func TestManySendersAndAnIdleReceiver(t *testing.T) {
	const size = 13
	all := []*psmServer{openRank(t, fabrictest.Options(0, size))}
	sent := 0
	for rank := 1; rank < size; rank++ {
		all = append(all, openRank(t, fabrictest.Options(rank, size)))
		link(t, all[rank], all[0])
	}
	for _, s := range all[1:] {
		for c := s.conns[0].Load(); c.Send(0, 0, make([]byte, c.Caps().MaxFrame)); sent++ {
			s.Flush()
		}
	}
	drive(t, func(ev *server.Events) bool { sent -= len(ev.Frames); return sent == 0 }, all...)
}

func TestPiecesFindTheirPlaceWaiting(t *testing.T) {
	a, b := openRank(t, fabrictest.Options(0, 2)), openRank(t, fabrictest.Options(1, 2))
	ab, ba := link(t, a, b)
	src, dst := make([]byte, 4<<20), make([]byte, 4<<20)
	memory, err := b.Register(dst, server.LocalWrite)
	require.NoError(t, err)
	require.True(t, ba.Transfer(&server.Transfer{Op: server.Receive, Local: dst, Memory: memory}))
	b.Poll(new(server.Events))
	require.True(t, ab.Transfer(&server.Transfer{Op: server.Send, Local: src}))
	open := 2
	drive(t, func(ev *server.Events) bool { open -= len(ev.Done); return open == 0 }, a, b)
	require.Zero(t, b.ep.bufferedBytes())
}

// The shared-memory device lets any endpoint of the same user connect.
func TestAnotherJobsMessagesAreDropped(t *testing.T) {
	a, b := openRank(t, fabrictest.Options(0, 2)), openRank(t, fabrictest.Options(1, 2))
	_, ba := link(t, a, b)
	opts := fabrictest.Options(1, 2)
	opts.Job[0]++
	stranger := openRank(t, opts)

	var addr address
	connected := make(chan struct{})
	go func() {
		defer close(connected)
		var err error
		addr, err = stranger.ep.connect(a.ep.id())
		assert.NoError(t, err)
	}()
	a.serve(nil, connected)

	// A true packet of b's, and one too long for the inbox.
	require.True(t, ba.Send(1, 2, nil))
	packet := b.hub.Take()[0]
	long, err := fabric.Alloc(2 * messageSize)
	require.NoError(t, err)
	defer func() { require.NoError(t, fabric.Free(long)) }()
	stranger.ep.run([]op{
		newOp(opSend, addr, newTag(0, 1, 0, 0), packet.Data, 0),
		newOp(opSend, addr, newTag(0, 1, 0, 0), long, 0),
		newOp(opSend, addr, newTag(0, 2, 0, 0), packet.Data, 0),
	}, nil)
	a.refillInbox()
	seen := 0
	drive(t, func(ev *server.Events) bool {
		require.Empty(t, ev.Frames)
		seen += len(a.spent)
		return seen == 3
	}, a)
}

func TestPollGoesOnWhileLinkWaits(t *testing.T) {
	a, b := openRank(t, fabrictest.Options(0, 3)), openRank(t, fabrictest.Options(1, 3))
	ab, _ := link(t, a, b)
	silent, socks := openRank(t, fabrictest.Options(2, 3)), sockets(t)
	failed := make(chan error, 1)
	go func() {
		_, err := a.Link(t.Context(), 2, socks[0])
		failed <- err
	}()
	// This peer greets, and then dies without answering the library.
	c := &conn{s: silent}
	require.NoError(t, c.greet(t.Context(), socks[1]))
	for a.mu.TryLock() {
		a.mu.Unlock()
		time.Sleep(time.Millisecond)
	}
	require.NoError(t, socks[1].Close())

	require.True(t, ab.Send(0, 0, nil))
	a.Poll(new(server.Events))
	require.False(t, a.mu.TryLock(), "Poll waited for psm2_ep_connect")
	drive(t, func(ev *server.Events) bool { return len(ev.Frames) > 0 }, a, b)
	require.ErrorContains(t, <-failed, "link to rank 2")
}

func TestChooseUnit(t *testing.T) {
	three := fstest.MapFS{"hfi1_0": {}, "hfi1_1": {}, "hfi1_2": {}, "hfi1_diagpkt": {}}
	for name, c := range map[string]struct {
		dev          fstest.MapFS
		nic, exclude string
		device, want int
		err          string
	}{
		"free choice":  {dev: three, want: anyUnit},
		"named":        {dev: three, nic: "hfi1_2", want: 2},
		"allowed":      {dev: three, exclude: "hfi1_0", want: 1},
		"taking turns": {dev: three, exclude: "hfi1_0", device: 1, want: 2},
		"none":         {err: "no Omni-Path adapter"},
		"unknown":      {dev: three, nic: "eth0", err: `no adapter is called "eth0"`},
		"forbidden":    {dev: three, nic: "hfi1_1", exclude: "hfi1_1", err: "is allowed"},
	} {
		got, err := chooseUnit(c.dev, server.Options{NIC: c.nic, Device: c.device, AllowNIC: func(n string) bool { return n != c.exclude }})
		if c.err != "" {
			require.ErrorContains(t, err, c.err, name)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
}
