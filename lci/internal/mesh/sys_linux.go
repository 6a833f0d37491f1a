package mesh

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// hostID is not needed where there are abstract sockets.
func hostID() string { return "" }

// hungUp reports whether the other end of a socket has gone, and the socket's
// error if it has one.
func hungUp(fd int) (bool, error) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	for {
		if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if fds[0].Revents&unix.POLLERR != 0 {
		if errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			return true, unix.Errno(errno)
		}
	}
	return fds[0].Revents != 0, nil
}

// dialWithin leaves the time-out to the kernel, so that it does not run out
// because this process was paused.
func dialWithin(ctx context.Context, addr netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	setTimeout := func(raw syscall.RawConn, d time.Duration) (err error) {
		_ = raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(d.Milliseconds()))
		})
		return os.NewSyscallError("setsockopt", err)
	}
	d := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error { return setTimeout(raw, timeout) }}
	sock, err := d.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	raw, _ := sock.SyscallConn()
	if err := setTimeout(raw, 0); err != nil {
		sock.Close()
		return nil, err
	}
	return sock, nil
}

// limitBackoff keeps retransmissions and probes of a full window at most d
// apart. Before Linux 6.15 it does nothing, and they grow to two minutes.
func limitBackoff(fd int, d time.Duration) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RTO_MAX_MS, int(min(d, 2*time.Minute).Milliseconds()))
}

// unanswered returns how long the other kernel has been silent, if it has been
// asked more than once in that time, and otherwise 0.
func unanswered(fd int) time.Duration {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	silence := min(info.Last_ack_recv, info.Last_data_recv)
	if info.Probes >= 2 || info.Retransmits >= 2 && info.Last_data_sent < silence {
		return time.Duration(silence) * time.Millisecond
	}
	return 0
}
