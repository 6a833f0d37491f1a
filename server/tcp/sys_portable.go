//go:build !linux || purego

package tcp

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file is the twin of sys_linux.go. The tag purego tests it on Linux.

func send(fd int, b []byte) (int, syscall.Errno)    { return result(unix.Write(fd, b)) }
func receive(fd int, b []byte) (int, syscall.Errno) { return result(unix.Read(fd, b)) }

func sendVector(fd int, v *vector) (int, syscall.Errno)    { return result(unix.Writev(fd, v[:])) }
func receiveVector(fd int, v *vector) (int, syscall.Errno) { return result(unix.Readv(fd, v[:])) }

func result(n int, err error) (int, syscall.Errno) {
	errno, _ := err.(syscall.Errno) //nolint:errorlint // package unix wraps nothing
	return max(n, 0), errno
}

// A poller finds the connections that have data.
type poller struct {
	conns []*conn
	fds   []unix.PollFd
	next  int // where the search starts, so that all have their turn
}

func newPoller() (*poller, error) { return &poller{}, nil }

func (p *poller) add(c *conn) error {
	p.conns, p.fds = append(p.conns, c), append(p.fds, unix.PollFd{Fd: int32(c.fd), Events: unix.POLLIN})
	return nil
}

func (p *poller) remove(c *conn) {
	i := slices.Index(p.conns, c)
	p.conns, p.fds = slices.Delete(p.conns, i, i+1), slices.Delete(p.fds, i, i+1)
}

// appendReady appends at most maxBatch connections.
func (p *poller) appendReady(dst []*conn) []*conn {
	n, _ := unix.Poll(p.fds, 0)
	for n = min(n, maxBatch); n > 0; p.next++ {
		if p.next %= len(p.fds); p.fds[p.next].Revents != 0 {
			dst = append(dst, p.conns[p.next])
			n--
		}
	}
	return dst
}

func (p *poller) appendDescriptors(dst []int) []int {
	for _, c := range p.conns {
		dst = append(dst, c.fd)
	}
	return dst
}

func (p *poller) close() {}
