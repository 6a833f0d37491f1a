package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/server"
)

// When two ranks dial each other at once, the lower rank's dial wins. The higher
// rank takes it and drops its own. Until then the lower rank holds the losing
// socket without an answer, so that the higher one would still notice its death.

var errCrossed = errors.New("the peer's dial came first")

// dial runs this side's attempt at l. Its ctx also ends if the peer's dial wins.
func (p *port) dial(ctx context.Context, stop context.CancelCauseFunc, l *link) {
	defer stop(nil)
	sock, err := p.net.connect(ctx, l.peer, stop)
	var theirs *offer
	if err == nil {
		err = auth.Guard(ctx, sock, func() (err error) {
			if err = p.offer(sock).write(sock); err == nil {
				theirs, err = readOffer(sock, p.net.Size())
			}
			return err
		})
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	p.mu.Lock()
	crossed := l.stopDial == nil
	l.stopDial = nil
	p.mu.Unlock()
	if err == nil && !crossed {
		p.run(ctx, l, sock, theirs)
		return
	}
	if sock != nil {
		sock.Close()
	}
	if !crossed {
		p.lose(l, err)
	}
}

// admit takes a member's socket to the device that it asks for, once that is open.
func (n *Network) admit(sock net.Conn, _ auth.Key) {
	ctx, stop := context.WithCancelCause(n.ctx)
	defer stop(nil)
	n.watchHost(ctx, sock, stop)
	var theirs *offer
	err := auth.Guard(ctx, sock, func() (err error) {
		theirs, err = readOffer(sock, n.Size())
		return err
	})
	if err != nil || int(theirs.Rank) == n.Rank() {
		sock.Close()
		return
	}
	d := n.device(int(theirs.Device))
	switch {
	case !park(ctx, sock, d.opened):
		sock.Close()
	case d.port == nil:
		refuse(sock, deviceClosed)
	default:
		d.port.accept(ctx, stop, sock, theirs)
	}
}

// park waits for until to end, and reports false if the peer hung up or ctx
// ended first.
func park(ctx context.Context, sock net.Conn, until context.Context) bool { //nolint:revive // until is an event
	if until.Err() == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(until, cancel)()
		_ = awaitHangUp(ctx, sock)
	}
	return until.Err() != nil
}

func refuse(sock net.Conn, verdict uint8) {
	_ = (&offer{Verdict: verdict}).write(sock) // a hang-up says nearly as much
	sock.Close()
}

// accept answers a peer's dial.
func (p *port) accept(ctx context.Context, stop context.CancelCauseFunc, sock net.Conn, theirs *offer) {
	peer := int(theirs.Rank)
	p.mu.Lock()
	l := p.links[peer]
	switch {
	case p.closed:
		p.mu.Unlock()
		refuse(sock, deviceClosed)
		return
	case l == nil:
		l = p.newLink(peer)
	case l.stopDial != nil && !l.dropped && peer < p.net.Rank():
		l.stopDial(errCrossed)
		l.stopDial = nil
	default:
		p.mu.Unlock()
		park(ctx, sock, l.ctx)
		refuse(sock, givenUp)
		return
	}
	p.wg.Add(1)
	p.mu.Unlock()
	defer p.wg.Done()
	defer context.AfterFunc(l.ctx, func() { stop(context.Cause(l.ctx)) })()

	mine := p.offer(sock)
	if mine.Server != theirs.Server {
		refuse(sock, otherServer)
		p.lose(l, errOtherServer)
		return
	}
	if err := mine.write(sock); err != nil {
		sock.Close()
		p.lose(l, err)
		return
	}
	p.run(ctx, l, sock, theirs)
}

func (p *port) offer(sock net.Conn) *offer {
	o := &offer{Rank: uint32(p.net.Rank()), Device: uint32(p.index), Server: serverHash(p.names[p.serverFor(sock)])}
	o.GreetingLen = uint8(copy(o.Greeting[:], p.owner.Greeting()))
	return o
}

// run takes l from the socket that both sides have settled on to its end.
func (p *port) run(ctx context.Context, l *link, sock net.Conn, theirs *offer) {
	index := p.serverFor(sock)
	conn, err := linkBoth(ctx, p.servers[index], l.peer, sock)
	if err != nil {
		p.net.reportShortage(err)
		sock.Close()
		p.lose(l, fmt.Errorf("linking over %s: %w", p.names[index], err))
		return
	}
	owned := conn.Caps().OwnsSocket
	p.mu.Lock()
	dropped, closed := l.dropped, p.closed
	if !dropped && !owned {
		l.sock = sock
	}
	p.mu.Unlock()
	if dropped {
		sock.Close()
	}
	if dropped || closed {
		return
	}
	p.net.opts.Logger.Debug("linked", "peer", l.peer, "device", p.index, "server", p.names[index])
	p.owner.Linked(l.peer, index, conn, theirs.Greeting[:theirs.GreetingLen])
	if !owned {
		p.lose(l, awaitHangUp(ctx, sock))
	} else if c, ok := conn.(controller); ok && p.net.fallsSilent(ctx, c) {
		p.lose(l, p.net.errSilent())
	} else {
		<-ctx.Done()
		p.lose(l, context.Cause(ctx))
	}
}

// linkBoth links both sides: it succeeds only when the peer's Link has too, or has
// nothing left to wait for. A Conn that it does not return is never started, and
// is freed with its server.
func linkBoth(ctx context.Context, s server.Server, peer int, sock net.Conn) (conn server.Conn, err error) {
	err = auth.Guard(ctx, sock, func() (err error) {
		if conn, err = s.Link(ctx, peer, sock); err != nil || conn.Caps().OwnsSocket {
			return err
		}
		ready := []byte{willing}
		if _, err = sock.Write(ready); err == nil {
			_, err = io.ReadFull(sock, ready)
		}
		return err
	})
	return conn, err
}

// lose ends l, and tells the owner unless that has ended it already.
func (p *port) lose(l *link, err error) {
	if l.ctx.Err() != nil {
		return
	}
	p.net.reportShortage(err)
	cause := p.net.blame(err)
	l.cancel(cause)
	p.net.opts.Logger.Debug("lost", "peer", l.peer, "device", p.index, "cause", cause)
	p.owner.Lost(l.peer, cause)
}

// reportShortage tells the user if err is a lack of descriptors. It comes before
// hanging up on a peer, which may then end the job knowing nothing of the cause.
func (n *Network) reportShortage(err error) {
	if errors.Is(err, syscall.EMFILE) {
		n.opts.Notice(fmt.Sprintf("rank %d: %v", n.Rank(), explain(syscall.EMFILE)))
	}
}
