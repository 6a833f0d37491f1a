package tcp

import (
	"errors"
	"fmt"
	"math"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

const (
	// maxTransfers is the most Sends, and the most Receives, that are open on
	// one connection.
	maxTransfers = 256
	// quantum is about the most that one connection moves in each direction
	// before the others have their turn, and the longest chunk.
	quantum = 1 << 20

	// kindChunk marks a control record that is followed by the next Head bytes
	// of the transfer whose token is Tag.
	kindChunk = 1
	// kindLent is kindChunk for a transfer whose end a kindReceipt must answer.
	kindLent    = 2
	kindReceipt = 3
	// kindPad means nothing.
	kindPad = 4
)

type conn struct {
	server *tcpServer
	peer   int
	fd     int
	cause  error // why it is shut, if it is
	unread int   // once shut: how much more to read, at most
	writer
	reader
}

// A transfer is an open Send or Receive.
type transfer struct {
	id, token uint64
	rest      []byte // not yet in a chunk
	lent      bool
}

// takeOver closes sock, and returns a descriptor for the same socket that Go's
// network poller does not watch.
func takeOver(sock net.Conn) (fd int, err error) {
	if tcp, ok := sock.(*net.TCPConn); ok {
		if err := tcp.SetNoDelay(true); err != nil {
			return 0, err
		}
	}
	sys, ok := sock.(syscall.Conn)
	if !ok {
		return 0, fmt.Errorf("a %T has no descriptor", sock)
	}
	raw, err := sys.SyscallConn()
	if err != nil {
		return 0, err
	}
	// The copy shares the non-blocking mode of the original.
	if err := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return 0, err
	}
	if err != nil {
		return 0, explain(err)
	}
	sock.Close()
	return fd, nil
}

// A vector is the pieces of one read or write. Any of them may be empty.
type vector [4][]byte

// failed reports whether a read or write went wrong, other than for now.
func failed(errno syscall.Errno) bool {
	return errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR && errno != unix.ENOBUFS
}

// explain adds to the error of a system call what it means here.
func explain(err error) error {
	switch {
	case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
		return fmt.Errorf("%w (%w)", server.ErrHangUp, err)
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w (raise ulimit -n)", err)
	}
	return err
}

func (c *conn) Caps() server.Caps {
	return server.Caps{Server: Name, MaxFrame: c.server.maxFrame, Eager: c.server.maxFrame, Bulk: server.Tokens, MaxTransfer: math.MaxInt32,
		Gather: true, OwnsSocket: true}
}

// Control is [syscall.RawConn.Control] for the socket that Link took over, so
// that the network can still ask the kernel about the peer's host. Any
// goroutine may call it.
func (c *conn) Control(f func(fd uintptr)) error {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if _, open := c.server.linked[c]; !open {
		return net.ErrClosed
	}
	f(uintptr(c.fd))
	return nil
}

func (c *conn) Start() {
	if err := c.server.watch.add(c); err != nil {
		c.Shut(fmt.Errorf("tcp: watching the socket: %w", explain(err)))
	}
}

func (c *conn) Transfer(t *server.Transfer) bool {
	queue := &c.receives
	if t.Op == server.Send {
		queue = &c.sends
	} else if t.Op != server.Receive {
		panic("tcp: a transfer is neither Send nor Receive")
	}
	if c.cause != nil || len(*queue) == maxTransfers {
		return false
	}
	*queue = append(*queue, transfer{t.ID, t.Token, t.Local, canLend && t.Op == server.Send && len(t.Local) >= lendFrom})
	if t.Op == server.Send {
		c.stage()
	}
	return true
}

func (c *conn) Shut(cause error) {
	if c.cause != nil {
		return
	}
	c.cause = cause
	// All that has arrived fits in the socket's buffer. The bound keeps a peer
	// that goes on sending from putting off the Down.
	size, _ := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	c.unread = size + quantum
	c.server.closing = append(c.server.closing, c)
}

// abandon ends the open transfers, and forgets what is half sent or half read.
func (c *conn) abandon() {
	s := c.server
	c.recall()
	for _, queue := range [...][]transfer{c.sends, c.loans, c.receives} {
		for _, t := range queue {
			s.done = append(s.done, server.Done{ID: t.id, Err: c.cause})
		}
	}
	s.buffers.put(c.out)
	c.writer = writer{}
	c.reader = reader{in: c.in, parsed: len(c.in)}
}
