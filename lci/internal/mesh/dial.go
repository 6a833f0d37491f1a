package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server"
)

const (
	// stagger is the head start of each of a peer's addresses over the next.
	stagger = 250 * time.Millisecond
	// afterRefusal is how long a peer's other addresses get to answer once one
	// has refused, which almost always means that the peer is dead.
	afterRefusal = time.Second
)

// connect returns an authenticated socket to peer. It calls cutOff if the peer's
// host stops answering before ctx ends.
func (n *Network) connect(ctx context.Context, peer int, cutOff func(error)) (net.Conn, error) {
	handshake := n.handshake(peer)
	if abstractSockets && n.plan.Local != choose.TCP {
		sock, _, err := handshake.Dial(ctx, func(ctx context.Context) (net.Conn, error) {
			return dialUnix(ctx, n.unixAddr(peer))
		})
		if n.plan.Remote == "" || !errors.Is(err, syscall.ECONNREFUSED) {
			return sock, err
		}
	}
	addrs, err := n.lookUp(ctx, peer)
	if err != nil {
		return nil, err
	}
	for {
		var reached netip.AddrPort
		sock, _, err := handshake.Dial(ctx, func(ctx context.Context) (net.Conn, error) {
			sock, err := n.dialAny(ctx, addrs)
			if err != nil {
				return nil, err
			}
			reached = addrPort(sock.RemoteAddr())
			n.watchHost(ctx, sock, cutOff)
			return sock, nil
		})
		if !errors.Is(err, auth.ErrSecret) && !errors.Is(err, auth.ErrStranger) {
			return sock, err
		}
		// A private address may lead to another machine than the peer's.
		i := slices.Index(addrs, reached)
		if i < 0 || len(addrs) == 1 {
			return nil, fmt.Errorf("%v: %w", reached, err)
		}
		addrs = slices.Concat(addrs[:i], addrs[i+1:])
	}
}

// dialUnix waits while the listener's queue is full, as a paused peer's may be.
func dialUnix(ctx context.Context, addr *net.UnixAddr) (net.Conn, error) {
	for {
		sock, err := new(net.Dialer).DialContext(ctx, addr.Net, addr.Name)
		if !errors.Is(err, syscall.EAGAIN) {
			return sock, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// lookUp returns the TCP addresses of peer, which the caller must not change.
func (n *Network) lookUp(ctx context.Context, peer int) ([]netip.AddrPort, error) {
	n.mu.Lock()
	addrs := n.addrs[peer]
	n.mu.Unlock()
	if addrs != nil {
		return addrs, nil
	}
	c, err := n.card(ctx, peer)
	if err != nil {
		return nil, err
	}
	if len(c.Addrs) == 0 {
		return nil, errors.New("the peer has no TCP address: it chose another server, or failed to open")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addrs[peer] = c.Addrs
	return c.Addrs, nil
}

// dialAny connects to the first of addrs that answers.
func (n *Network) dialAny(ctx context.Context, addrs []netip.AddrPort) (winner net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		sock net.Conn
		err  error
	}
	results := make(chan result)
	var errs []error
	for running := 0; ; {
		var next <-chan time.Time
		if len(addrs) > 0 && ctx.Err() == nil {
			go func(addr netip.AddrPort) {
				sock, err := n.dialTCP(ctx, addr)
				results <- result{sock, err}
			}(addrs[0])
			addrs, next = addrs[1:], time.After(stagger)
			running++
		}
		if running == 0 {
			break
		}
		select {
		case <-next:
		case r := <-results:
			running--
			switch {
			case r.err != nil && ctx.Err() != nil:
			case r.err != nil:
				errs = append(errs, r.err)
				if errors.Is(r.err, syscall.ECONNREFUSED) {
					defer time.AfterFunc(afterRefusal, cancel).Stop()
				}
			case winner == nil:
				winner = r.sock
				cancel()
			default:
				r.sock.Close()
			}
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, cmp.Or(errors.Join(errs...), ctx.Err())
}

func (n *Network) dialTCP(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	sock, err := dialWithin(ctx, addr, patience(n.opts.PeerTimeout))
	var timeout net.Error
	if errors.As(err, &timeout) && timeout.Timeout() {
		return nil, fmt.Errorf("%v: %w", addr, n.errSilent())
	}
	if err != nil {
		return nil, err
	}
	// The route, not this rank, picks the interface that a connection leaves by.
	from := addrPort(sock.LocalAddr())
	if !n.opts.NICs.Empty() && !slices.Contains(n.sources, from.Addr()) {
		sock.Close()
		return nil, fmt.Errorf("the route to %v leaves from %v, which is not on a chosen interface: see LCI_NICS", addr, from.Addr())
	}
	// TCP can connect a socket to itself, if nothing listens on the port.
	if from == addr {
		sock.Close()
		return nil, syscall.ECONNREFUSED
	}
	return sock, nil
}

// blame returns the cause to give an owner for an error on a peer's socket.
func (n *Network) blame(err error) error {
	switch {
	case errors.Is(err, server.ErrHangUp):
		return err
	case errors.Is(err, syscall.ETIMEDOUT):
		return n.errSilent()
	case slices.ContainsFunc(hangUps, func(e error) bool { return errors.Is(err, e) }):
		return fmt.Errorf("%w (%w)", server.ErrHangUp, err)
	}
	return explain(err)
}
