//go:build !linux

package mesh

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// hostID names this boot of this machine.
func hostID() string {
	if id, err := unix.Sysctl("kern.bootsessionuuid"); err == nil {
		return id
	}
	name, _ := os.Hostname()
	return name
}

// hungUp reports whether the other end of a socket has gone, and the socket's
// error if it has one. Unread bytes hide a hang-up.
func hungUp(fd int) (bool, error) {
	n, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK)
	if errors.Is(err, unix.EAGAIN) {
		return false, nil
	}
	return n <= 0, err
}

func dialWithin(ctx context.Context, addr netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	return (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", addr.String())
}

// Here only keep-alive and the system's limit on retransmissions notice a host
// that is cut off.

func limitBackoff(int, time.Duration) {}
func unanswered(int) time.Duration    { return 0 }
