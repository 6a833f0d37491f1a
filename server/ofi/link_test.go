//go:build ofi && linux && cgo

package ofi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
	"github.com/golci/golci/server/internal/fabric/fabrictest"
)

// A pair is two servers, each with a started connection to the other.
type pair struct {
	t       *testing.T
	servers [2]server.Server
	conns   [2]server.Conn
	events  [2]server.Events // all so far; bodies have expired
}

func open(t *testing.T, rank int, adjust func(*server.Options)) server.Server {
	opts := fabrictest.Options(rank, 2)
	if adjust != nil {
		adjust(&opts)
	}
	s, err := Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func sockets(t *testing.T) (socks [2]net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	socks[0], err = net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	socks[1], err = l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { socks[0].Close(); socks[1].Close() })
	return socks
}

// newPair gives adjust the options of each rank.
func newPair(t *testing.T, adjust func(*server.Options)) *pair {
	p := &pair{t: t, servers: [2]server.Server{open(t, 0, adjust), open(t, 1, adjust)}}
	var wg sync.WaitGroup
	for rank, sock := range sockets(t) {
		wg.Go(func() {
			var err error
			p.conns[rank], err = p.servers[rank].Link(t.Context(), 1-rank, sock)
			assert.NoError(t, err)
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
	p.conns[0].Start()
	p.conns[1].Start()
	return p
}

func (p *pair) until(done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); {
		require.True(p.t, time.Now().Before(deadline), "timed out")
		p.servers[0].Poll(&p.events[0])
		p.servers[1].Poll(&p.events[1])
	}
}

func (p *pair) register(rank int, buf []byte, access server.Access) server.Memory {
	m, err := p.servers[rank].Register(buf, access)
	require.NoError(p.t, err)
	return m
}

func onlyOnTCP(t *testing.T) {
	if os.Getenv("FI_PROVIDER") != "tcp" {
		t.Skip("this relies on the tcp provider")
	}
}

func TestOneSideWithoutRMA(t *testing.T) {
	onlyOnTCP(t)
	p := newPair(t, func(o *server.Options) { o.NoRMA = o.Rank == 1 })
	require.Equal(t, server.Tokens, p.conns[0].Caps().Bulk)
	require.Equal(t, p.conns[0].Caps(), p.conns[1].Caps())

	src, dst := bytes.Repeat([]byte("token"), 9999), make([]byte, 5*9999)
	require.True(t, p.conns[1].Transfer(&server.Transfer{Op: server.Receive, Local: dst, Memory: p.register(1, dst, server.LocalWrite), Token: 5}))
	p.servers[1].Flush()
	require.True(t, p.conns[0].Transfer(&server.Transfer{Op: server.Send, Local: src, Memory: p.register(0, src, 0), Token: 5}))
	p.until(func() bool { return len(p.events[1].Done) > 0 })
	require.NoError(t, p.events[1].Done[0].Err)
	require.Equal(t, src, dst)
}

func TestFramesOfAnotherJobAreDropped(t *testing.T) {
	onlyOnTCP(t)
	p := newPair(t, func(o *server.Options) { o.Job[15] = byte(o.Rank) })
	require.True(t, p.conns[0].Send(1, 2, []byte("foreign")))
	p.until(func() bool { return !p.servers[0].Flush() })

	// A transfer follows the packet on the provider's one connection.
	buf := make([]byte, 8)
	key := p.register(1, make([]byte, 8), server.RemoteWrite).AppendKey(nil, p.conns[1])
	require.True(t, p.conns[0].Transfer(&server.Transfer{Op: server.Write, Local: buf, Memory: p.register(0, buf, 0), Key: key}))
	p.until(func() bool { return len(p.events[0].Done) > 0 })
	require.NoError(t, p.events[0].Done[0].Err)
	require.True(t, p.events[1].Empty())
}

func TestChosenKeysAndTagsAreRandom(t *testing.T) {
	onlyOnTCP(t)
	if os.Getenv("STANDIN_PROFILE") == "basic" {
		t.Skip("the provider chooses the keys")
	}
	p := newPair(t, nil)
	require.NotEqual(t, p.conns[0].(*conn).salt, p.conns[1].(*conn).salt)
	var ones [32]int
	for range 200 {
		key := p.register(0, make([]byte, 1), server.RemoteRead).AppendKey(nil, p.conns[0])
		for bit := range ones {
			ones[bit] += int(binary.LittleEndian.Uint64(key[len(key)-8:]) >> bit & 1)
		}
	}
	for bit, n := range ones {
		require.InDelta(t, 100, n, 60, "bit %d", bit) // eight standard deviations
	}
}

func TestRefusedAccessIsAnError(t *testing.T) {
	onlyOnTCP(t)
	if os.Getenv("STANDIN_PROFILE") == "strict" {
		t.Skip("the stand-in reports no failures")
	}
	p := newPair(t, nil)
	buf := make([]byte, 100)
	read := server.Transfer{Op: server.Read, Local: buf, Memory: p.register(0, buf, server.LocalWrite), Key: []byte("short")}
	require.True(t, p.conns[0].Transfer(&read))
	p.until(func() bool { return len(p.events[0].Done) == 1 })
	require.ErrorContains(t, p.events[0].Done[0].Err, "a key of 5 bytes")

	stale := p.register(1, make([]byte, 100), server.RemoteRead)
	read.Key = stale.AppendKey(nil, p.conns[1])
	stale.Close()
	require.True(t, p.conns[0].Transfer(&read))
	p.until(func() bool { return len(p.events[0].Down) > 0 })
	require.ErrorContains(t, p.events[0].Done[1].Err, "ofi: fi_read: ")
	require.ErrorContains(t, p.events[0].Done[1].Err, "(provider: ")
}

// halfway leaves rank 0 in the middle of a read or receive: rank 1 stops with
// more to send than the sockets hold. It returns the number of transfers.
func (p *pair) halfway(op server.Op) int {
	require.True(p.t, p.conns[0].Send(0, 0, nil))
	p.until(func() bool { return len(p.events[1].Frames) > 0 })

	const size, count = 2 << 20, 16
	src, dst := bytes.Repeat([]byte{1}, size), make([]byte, count*size)
	from, into := p.register(1, src, server.RemoteRead), p.register(0, dst, server.LocalWrite)
	key := from.AppendKey(nil, p.conns[1])
	for i := range uint64(count) {
		require.True(p.t, p.conns[0].Transfer(&server.Transfer{Op: op, Local: dst[i*size:][:size], Memory: into, Key: key, Token: i}))
		if op == server.Receive {
			require.True(p.t, p.conns[1].Transfer(&server.Transfer{Op: server.Send, Local: src, Memory: from, Token: i}))
		}
	}
	p.until(func() bool { return dst[0] != 0 })
	for range 1000 {
		p.servers[0].Poll(&p.events[0])
	}
	require.Less(p.t, len(p.events[0].Done), count)
	return count
}

func TestStopHalfway(t *testing.T) {
	onlyOnTCP(t)
	for name, op := range map[string]server.Op{"Read": server.Read, "Receive": server.Receive} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, func(o *server.Options) { o.NoRMA = op == server.Receive })
			count := p.halfway(op)
			s := p.servers[0].(*ofiServer)
			s.fail(errors.New("stopped by the test"))
			require.NotNil(t, s.c.domain, "the endpoint was left open")
			p.until(func() bool { return len(p.events[0].Down) > 0 })
			require.Len(t, p.events[0].Done, count)
		})
	}
}

// Without a descriptor, the provider's sockets cannot be found.
func TestStopHalfwayWithNoDescriptor(t *testing.T) {
	if !inChildOnSockets(t) {
		return
	}
	p := newPair(t, nil)
	p.halfway(server.Read)
	takeDescriptors(t)
	p.servers[0].(*ofiServer).fail(errors.New("stopped by the test"))
	p.until(func() bool { return len(p.events[0].Down) > 0 })
}

// inChildOnSockets runs the calling test in a process of its own, where it
// returns true.
func inChildOnSockets(t *testing.T) bool {
	onlyOnTCP(t)
	if os.Getenv("STANDIN_PROFILE") != "" {
		t.Skip("the stand-in may hide that it uses sockets")
	}
	if !fabrictest.IsChild() {
		fabrictest.Child(t).Must()
	}
	return fabrictest.IsChild()
}

// takeDescriptors leaves none free, and returns the last that it took.
func takeDescriptors(t *testing.T) (last int) {
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}))
	for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
		last = fd
	}
	return last
}

// The sender takes the last descriptor, and leaves none to accept it with.
func TestNoDescriptorToAcceptWith(t *testing.T) {
	if !inChildOnSockets(t) {
		return
	}
	var told error
	used, unused := newPair(t, nil), newPair(t, func(o *server.Options) { o.Device, o.Shortage = 1, func(err error) { told = err } })
	require.True(t, used.conns[0].Send(0, 0, nil))
	used.until(func() bool { return len(used.events[1].Frames) > 0 })

	require.NoError(t, unix.Close(takeDescriptors(t)))
	require.True(t, unused.conns[0].Send(0, 0, nil))
	unused.servers[0].Flush()
	unused.until(func() bool {
		used.servers[0].Poll(&used.events[0])
		used.servers[1].Poll(&used.events[1])
		return len(unused.events[1].Down) > 0
	})
	require.ErrorContains(t, unused.events[1].Down[0].Err, "ulimit -n")
	require.ErrorIs(t, told, unix.EMFILE)

	require.True(t, used.conns[1].Send(0, 0, nil))
	used.until(func() bool { return len(used.events[0].Frames) > 0 })
}

func TestIdleConnectionNeedsNoDescriptor(t *testing.T) {
	if !inChildOnSockets(t) {
		return
	}
	set(t, &starveTime, 0)
	idle, busy := newPair(t, nil), newPair(t, func(o *server.Options) { o.Device = 1 })
	last := takeDescriptors(t)
	for range 10 * pollsPerLook {
		idle.servers[0].Poll(&idle.events[0])
	}
	require.Empty(t, idle.events[0].Down)

	require.True(t, busy.conns[0].Send(0, 0, nil))
	busy.until(func() bool { return len(busy.events[0].Down) > 0 })
	require.ErrorContains(t, busy.events[0].Down[0].Err, "ulimit -n")

	for fd := range 8 {
		require.NoError(t, unix.Close(last-fd))
	}
	require.True(t, idle.conns[0].Send(0, 0, nil))
	idle.until(func() bool { return len(idle.events[1].Frames) > 0 })
}

func TestUnlikePeerIsRefused(t *testing.T) {
	s := open(t, 0, nil)
	unlike := s.(*ofiServer).hello
	copy(unlike.Provider[:], "other\x00")
	msg, err := binary.Append(nil, binary.LittleEndian, unlike)
	require.NoError(t, err)
	socks := sockets(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _, _ = fabric.Exchange(t.Context(), socks[1], append(msg, 0)) })
	_, err = s.Link(t.Context(), 1, socks[0])
	require.ErrorContains(t, err, "link to rank 1: it uses other")
}

func TestChoiceOfVNI(t *testing.T) {
	if os.Getenv("STANDIN_PROFILE") != "slingshot" {
		t.Skip("this needs the stand-in for Slingshot")
	}
	p := newPair(t, func(o *server.Options) { o.VNI = 1 })
	require.True(t, p.conns[0].Send(0, 0, nil))
	p.until(func() bool { return len(p.events[1].Frames) > 0 })

	p = newPair(t, func(o *server.Options) { o.VNI = o.Rank })
	p.until(func() bool { return len(p.events[0].Down) > 0 })
	require.ErrorContains(t, p.events[0].Down[0].Err, "fi_av_insert")

	opts := fabrictest.Options(0, 2)
	opts.VNI = 2
	_, err := Open(opts)
	require.ErrorContains(t, err, "SLINGSHOT_VNIS")
}
