package shm

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/server"
)

var le = binary.LittleEndian

// cookie is what a peer reads to learn whether it can attach to this process.
var cookie = le.AppendUint64(nil, rand.Uint64())

// helloSize is the length of each side's message: the address and value of its
// cookie. With it go its bell, its eventfd and, from side 0, the pair's file.
const helloSize = 16

// Link implements [server.Server].
func (s *shm) Link(ctx context.Context, peer int, sock net.Conn) (server.Conn, error) {
	local, ok := sock.(*net.UnixConn)
	if !ok {
		return nil, errors.New("shm: the peer is not on this host")
	}
	defer context.AfterFunc(ctx, func() { _ = sock.SetDeadline(time.Unix(1, 0)) })()
	c := &conn{srv: s, peer: int32(peer), wake: -1}
	if peer < s.rank {
		c.side = 1
	}
	if err := c.link(local); err != nil {
		c.free()
		return nil, fmt.Errorf("shm: %w", errors.Join(err, ctx.Err()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.linked[c] = struct{}{}
	return c, nil
}

func (c *conn) link(sock *net.UnixConn) (err error) {
	raw, err := sock.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { c.sock = int(fd) })
	}
	if err != nil {
		return err
	}
	ring := ringSize(c.srv.size)
	size := ringsAt + 2*ring
	give := []int{c.srv.homeFD, c.srv.wake}
	if c.side == 0 {
		var fd int
		if fd, c.mem, err = segment.Create("golci-rings", size); err != nil {
			return err
		}
		defer unix.Close(fd)
		give = append(give, fd)
		// Baton i is side i's to write, as if the other side had sent it.
		headerAt(c.mem, batonsAt).word.Store(pack(0, 1<<batonSide, 0))
	}
	hello := append(le.AppendUint64(nil, uint64(segment.Address(cookie))), cookie...)
	if _, _, err = sock.WriteMsgUnix(hello, unix.UnixRights(give...), nil); err != nil {
		return err
	}

	rights := make([]byte, unix.CmsgSpace(3*4))
	n, nrights, _, _, err := sock.ReadMsgUnix(hello[:helloSize], rights)
	got := parseRights(rights[:max(nrights, 0)])
	defer func() {
		for _, fd := range got {
			if fd != c.wake {
				_ = unix.Close(fd)
			}
		}
	}()
	switch {
	case err != nil:
		return err
	case n != helloSize:
		return io.ErrUnexpectedEOF
	case len(got) != 2+int(c.side):
		return fmt.Errorf("receiving the peer's descriptors: %w (raise ulimit -n)", unix.EMFILE)
	}
	c.wake = got[1]
	if c.home, err = segment.Map(got[0], page); err == nil && c.side == 1 {
		c.mem, err = segment.Map(got[2], size)
	}
	if err != nil {
		return err
	}
	c.lay(ring)
	c.probe(le.Uint64(hello), hello[8:])
	return nil
}

func parseRights(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for i := range messages {
		more, _ := unix.ParseUnixRights(&messages[i])
		fds = append(fds, more...)
	}
	return fds
}

// lay points c at its parts of the mapped files.
func (c *conn) lay(ring int) {
	me, other := int(c.side), int(1-c.side)
	c.bell = bellAt(c.home)
	c.mine, c.theirs = sideAt(c.mem, me), sideAt(c.mem, other)
	c.out = writer{ring: c.mem[ringsAt+me*ring:][:ring]}
	c.out.limit = c.writeLimit()
	c.in = reader{ring: c.mem[ringsAt+other*ring:][:ring]}
	for i, owner := range [batons]int{me, other} {
		c.batons[i] = baton{c.mem[batonsAt+owner*batonSpan:][:batonSpan], make([]byte, maxBaton)}
	}
	c.held = 1
}

// probe finds out whether cross-memory attach reaches the peer. The kernel
// gives its process ID as this namespace sees it, or zero.
func (c *conn) probe(address uint64, want []byte) {
	cred, err := unix.GetsockoptUcred(c.sock, unix.SOL_SOCKET, unix.SO_PEERCRED)
	got := make([]byte, len(want))
	if err == nil && cred.Pid > 0 && attach(int(cred.Pid), got, address, false) == nil && string(got) == string(want) {
		c.pid = int(cred.Pid)
		c.mine.attaches.Store(1)
	}
}
