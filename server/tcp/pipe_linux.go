//go:build !purego

package tcp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canLend = true

// A pipe passes references to pages on to a socket. The zero pipe is closed.
type pipe struct {
	fds    [2]int
	isOpen bool
}

func (p *pipe) open() bool {
	if !p.isOpen && unix.Pipe2(p.fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) == nil {
		p.isOpen = true
		_, _ = unix.FcntlInt(uintptr(p.fds[0]), unix.F_SETPIPE_SZ, quantum) // a small one takes more turns
	}
	return p.isOpen
}

// fill puts the start of b in the empty pipe, and returns how much.
func (p *pipe) fill(b []byte) int {
	iov := unix.Iovec{Base: &b[0]}
	iov.SetLen(len(b))
	n, _, _ := syscall.RawSyscall6(unix.SYS_VMSPLICE, uintptr(p.fds[1]), uintptr(unsafe.Pointer(&iov)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
	return max(int(n), 0)
}

// drain moves up to n bytes to a socket.
func (p *pipe) drain(fd, n int) (int, syscall.Errno) {
	moved, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(p.fds[0]), 0, uintptr(fd), 0, uintptr(n), unix.SPLICE_F_NONBLOCK)
	return max(int(moved), 0), errno
}

func (p *pipe) close() {
	if p.isOpen {
		unix.Close(p.fds[0])
		unix.Close(p.fds[1])
	}
	p.isOpen = false
}

func sendMore(fd int, b []byte) (int, syscall.Errno) {
	return transmit(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL|unix.MSG_MORE)
}

// reset aborts a connection now. Closing would wait for any thread that polls it,
// and serves only if the kernel refuses to disconnect.
func reset(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
	_, _, _ = syscall.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere))
}
