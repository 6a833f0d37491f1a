// Package tcp moves frames and token transfers over the stream socket that
// links two ranks, in pure Go.
//
// It takes each socket out of Go's network poller and drives it with
// non-blocking system calls. Frames are gathered into one write. The data of a
// transfer goes between them in chunks, straight from the sender's buffer and
// into the receiver's; on Linux the kernel is lent the pages of a large one, and
// does not copy them on the way out. A connection holds buffers only while they hold bytes.
package tcp

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

// Name is the back end's name in settings and counters.
const Name = "tcp"

// maxBatch is about the most connections that one Poll reads, and that gather
// frames at once. It bounds the buffers in use.
const maxBatch = 32

type tcpServer struct {
	maxFrame int
	watch    watcher // the connections that are started, and not down
	writers  []*conn // have bytes to write
	readers  []*conn // were read by the last Poll, which lent out their buffers
	closing  []*conn // shut, and not down
	done     []server.Done
	// roomMade says that a refused Send could now succeed.
	roomMade bool
	buffers  bufferPool
	pipe     pipe
	piper    *conn // has bytes in the pipe

	mu     sync.Mutex
	linked map[*conn]struct{} // own a socket; Link adds to it
}

// Open returns the server of one device. It opens no socket of its own.
func Open(opts server.Options) (server.Server, error) {
	s := &tcpServer{maxFrame: frameLimit(opts.Size), linked: map[*conn]struct{}{}}
	s.buffers.size = bufferSize(s.maxFrame)
	return s, nil
}

func (s *tcpServer) Link(_ context.Context, peer int, sock net.Conn) (server.Conn, error) {
	fd, err := takeOver(sock)
	if err != nil {
		return nil, fmt.Errorf("tcp: taking over the socket to rank %d: %w", peer, err)
	}
	c := &conn{server: s, peer: peer, fd: fd}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.linked[c] = struct{}{}
	return c, nil
}

// memory stands for any buffer: the kernel needs none to be registered.
type memory struct{}

func (memory) AppendKey(dst []byte, _ server.Conn) []byte { return dst }
func (memory) Close()                                     {}

func (s *tcpServer) Register([]byte, server.Access) (server.Memory, error) { return memory{}, nil }

func (s *tcpServer) Flush() (pending bool) {
	left := s.writers[:0]
	for _, c := range s.writers {
		if c.isWriter = c.flush(); c.isWriter {
			left = append(left, c)
		}
	}
	s.writers = left
	return len(left) > 0
}

func (s *tcpServer) Poll(ev *server.Events) {
	s.reclaim()
	s.Flush()
	before := len(ev.Frames)
	s.readers = append(s.readers, s.watch.direct...)
	read(s.readers, ev)
	direct := len(s.readers)
	s.readers = s.watch.appendReady(s.readers, len(ev.Frames) > before)
	read(s.readers[direct:], ev)
	if len(s.closing) > 0 {
		s.closing = slices.DeleteFunc(s.closing, func(c *conn) bool { return s.finish(c, ev) })
	}
	ev.Done, s.done = append(ev.Done, s.done...), s.done[:0]
}

func read(conns []*conn, ev *server.Events) {
	for _, c := range conns {
		if c.cause == nil {
			c.read(ev)
		}
	}
}

// reclaim ends the loan of the last Poll's frames.
func (s *tcpServer) reclaim() {
	for _, c := range s.readers {
		c.reclaim()
	}
	s.readers = s.readers[:0]
}

// finish reads what a shut connection had received. Once that is all, it takes
// the connection down and reports true.
func (s *tcpServer) finish(c *conn, ev *server.Events) bool {
	s.readers = append(s.readers, c)
	if c.unread > 0 && c.read(ev) {
		return false
	}
	c.abandon()
	s.watch.remove(c)
	s.writers = slices.DeleteFunc(s.writers, func(other *conn) bool { return other == c })
	s.mu.Lock()
	delete(s.linked, c)
	s.mu.Unlock()
	unix.Close(c.fd)
	ev.Down = append(ev.Down, server.Down{Peer: c.peer, Err: c.cause})
	return true
}

func (s *tcpServer) Arm(sleep *server.Sleep) bool {
	s.reclaim()
	if len(s.done)+len(s.closing) > 0 || s.roomMade {
		s.roomMade = false
		return false
	}
	for _, c := range s.writers {
		sleep.Writable = append(sleep.Writable, c.fd)
	}
	sleep.Readable = s.watch.appendDescriptors(sleep.Readable)
	return true
}

func (s *tcpServer) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.pipe.close()
	for c := range s.linked {
		c.recall()
		unix.Close(c.fd)
	}
	s.watch.close()
	s.linked, s.buffers = nil, bufferPool{}
	return nil
}
