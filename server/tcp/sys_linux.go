//go:build !purego

package tcp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// No call here blocks, so none tells the scheduler. Each returns 0 bytes with
// an error.

func send(fd int, b []byte) (int, syscall.Errno) {
	return transmit(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL)
}

func receive(fd int, b []byte) (int, syscall.Errno) { return transmit(unix.SYS_RECVFROM, fd, b, 0) }

func sendVector(fd int, v *vector) (int, syscall.Errno) {
	return transmitVector(unix.SYS_SENDMSG, fd, v, unix.MSG_NOSIGNAL)
}

func receiveVector(fd int, v *vector) (int, syscall.Errno) {
	return transmitVector(unix.SYS_RECVMSG, fd, v, 0)
}

func transmit(call uintptr, fd int, b []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	return max(int(n), 0), errno
}

func transmitVector(call uintptr, fd int, v *vector, flags uintptr) (int, syscall.Errno) {
	var iov [len(v)]unix.Iovec
	used := 0
	for _, b := range v {
		if len(b) > 0 {
			iov[used].Base = &b[0]
			iov[used].SetLen(len(b))
			used++
		}
	}
	msg := unix.Msghdr{Iov: &iov[0]}
	msg.SetIovlen(used)
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&msg)), flags)
	return max(int(n), 0), errno
}

// A poller finds the connections that have data, at a cost that does not grow
// with the idle ones.
type poller struct {
	epoll  int
	conns  map[int32]*conn
	events [maxBatch]unix.EpollEvent
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &poller{epoll: fd, conns: map[int32]*conn{}}, err
}

func (p *poller) add(c *conn) error {
	p.conns[int32(c.fd)] = c
	return unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, c.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(c.fd)})
}

func (p *poller) remove(c *conn) {
	delete(p.conns, int32(c.fd))
	// Closing is not enough while a forked child shares the socket. This fails
	// only where add did.
	_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, c.fd, nil)
}

// appendReady appends at most maxBatch connections. The kernel takes turns
// among more.
func (p *poller) appendReady(dst []*conn) []*conn {
	n, _, _ := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events)), maxBatch, 0, 0, 0)
	for _, ev := range p.events[:max(int(n), 0)] {
		dst = append(dst, p.conns[ev.Fd])
	}
	return dst
}

func (p *poller) appendDescriptors(dst []int) []int { return append(dst, p.epoll) }

func (p *poller) close() { unix.Close(p.epoll) }
