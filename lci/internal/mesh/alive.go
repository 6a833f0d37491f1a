package mesh

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/server"
)

// The bounds of [Options.PeerTimeout]. Keep-alive counts in whole seconds.
const (
	MinPeerTimeout = 4 * time.Second
	MaxPeerTimeout = 24 * time.Hour
)

// hangUps are the errors of a socket whose other end has gone.
var hangUps = []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE}

// patience is how long a host may be silent, if that is to be noticed in time.
func patience(timeout time.Duration) time.Duration { return timeout * 3 / 4 }

func (n *Network) errSilent() error {
	return fmt.Errorf("the peer's host does not answer (LCI_PEER_TIMEOUT is %v)", n.opts.PeerTimeout)
}

// watchHost calls cutOff if the kernel at the other end of sock stops answering
// before ctx ends or sock is closed. A kernel answers for a paused process.
//
// Keep-alive asks only while nothing waits to be sent. TCP_USER_TIMEOUT would
// cover the rest, but also ends a connection whose reader is merely paused with
// a full buffer. So the kernel's record of unanswered packets is read instead.
func (n *Network) watchHost(ctx context.Context, sock net.Conn, cutOff func(error)) {
	tcp, ok := sock.(*net.TCPConn)
	if !ok {
		return
	}
	timeout := n.opts.PeerTimeout
	probe := max(time.Second, (timeout / 8).Truncate(time.Second))
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probe, Interval: probe, Count: int(timeout/probe) - 1})
	raw, _ := tcp.SyscallConn()
	_ = raw.Control(func(fd uintptr) { limitBackoff(int(fd), probe) })
	n.wg.Go(func() {
		if n.fallsSilent(ctx, raw) {
			cutOff(n.errSilent())
		}
	})
}

// A controller lends out a socket's descriptor, or fails once that is closed. A
// Conn that owns its socket and has closed the [net.Conn] for it must be one.
type controller interface {
	Control(func(fd uintptr)) error
}

// fallsSilent waits for the other kernel to stop answering, and reports false if
// ctx ends or the socket is closed first.
func (n *Network) fallsSilent(ctx context.Context, sock controller) bool {
	tick := time.NewTicker(n.opts.PeerTimeout / 8)
	defer tick.Stop()
	for silence := time.Duration(0); silence < patience(n.opts.PeerTimeout); {
		select {
		case <-ctx.Done():
			return false
		case <-tick.C:
		}
		if sock.Control(func(fd uintptr) { silence = unanswered(int(fd)) }) != nil {
			return false
		}
	}
	return true
}

// awaitHangUp returns the cause when the other end of sock has gone, or ctx has
// ended. It consumes no bytes.
func awaitHangUp(ctx context.Context, sock net.Conn) error {
	return auth.Guard(ctx, sock, func() error {
		raw, err := sock.(syscall.Conn).SyscallConn()
		if err != nil {
			return err
		}
		cause := server.ErrHangUp
		if err := raw.Read(func(fd uintptr) bool {
			gone, err := hungUp(int(fd))
			if err != nil {
				cause = err
			}
			return gone
		}); err != nil {
			return err
		}
		return cause
	})
}
