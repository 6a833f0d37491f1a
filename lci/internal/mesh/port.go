package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/golci/golci/server"
)

// A port is one device's servers and its links to peers.
type port struct {
	net     *Network
	index   int
	owner   server.Owner
	names   []string // of servers: the plan's Local, then its Remote if that differs
	servers []server.Server

	ctx    context.Context // ends with Close
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup // of the goroutines that may call the owner or Link

	mu     sync.Mutex
	links  map[int]*link // kept when they end, since a peer is linked only once
	closed bool
}

// A link is the state of one peer. Its fields are guarded by the port's mutex.
type link struct {
	peer   int
	ctx    context.Context // ends when the peer is lost or dropped
	cancel context.CancelCauseFunc
	// stopDial is set while this side's dial can still give way to the peer's.
	stopDial context.CancelCauseFunc
	// sock is set while the port has to close it.
	sock    net.Conn
	dropped bool
}

var errDropped = errors.New("the peer was dropped")

func (n *Network) newPort(index int, owner server.Owner) (*port, error) {
	p := &port{net: n, index: index, owner: owner, names: []string{n.plan.Local}, links: make(map[int]*link)}
	if n.plan.Remote != "" {
		p.names = slices.Compact(append(p.names, n.plan.Remote))
	}
	p.ctx, p.cancel = context.WithCancelCause(n.ctx)
	for i, name := range p.names {
		opts := server.Options{
			Rank: n.Rank(), Size: n.Size(), Device: index,
			Job:      [16]byte(n.derive("job " + n.opts.Secret)),
			AllowNIC: n.opts.NICs.Allows,
			OneHost:  n.plan.Remote == "",
			NoRMA:    n.opts.NoRMA,
			VNI:      n.opts.VNI,
			Shortage: n.reportShortage,
			Logger:   n.opts.Logger,
		}
		if i == len(p.names)-1 {
			opts.NIC = n.nic(index)
		}
		s, err := n.opts.driver(name)(opts)
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("opening server %s (LCI_SERVERS can exclude it): %w", name, explainOpening(err))
		}
		p.servers = append(p.servers, s)
	}
	return p, nil
}

func (p *port) Servers() []server.Server { return p.servers }

// serverFor returns the index of the server for the peer behind sock.
func (p *port) serverFor(sock net.Conn) int {
	if _, near := sock.(*net.UnixConn); near {
		return 0
	}
	return len(p.names) - 1
}

// newLink records a peer that has none. The caller holds the mutex.
func (p *port) newLink(peer int) *link {
	l := &link{peer: peer}
	l.ctx, l.cancel = context.WithCancelCause(p.ctx)
	p.links[peer] = l
	return l
}

func (p *port) Dial(peer int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.links[peer] != nil {
		return
	}
	l := p.newLink(peer)
	ctx, stop := context.WithCancelCause(l.ctx)
	l.stopDial = stop
	p.wg.Go(func() { p.dial(ctx, stop, l) })
}

func (p *port) Drop(peer int) {
	p.mu.Lock()
	l := p.links[peer]
	if l == nil {
		l = p.newLink(peer)
	}
	sock := l.sock
	l.sock, l.dropped = nil, true
	p.mu.Unlock()
	l.cancel(errDropped)
	if sock != nil {
		sock.Close()
	}
}

// Close hangs up last, so that what a server sends as it closes is there before
// the peer looks.
func (p *port) Close() error {
	p.mu.Lock()
	closed := p.closed
	p.closed = true
	p.mu.Unlock()
	if closed {
		return nil
	}
	p.cancel(errClosed)
	p.wg.Wait()
	var errs []error
	for _, s := range p.servers {
		errs = append(errs, s.Close())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if l.sock != nil {
			l.sock.Close()
		}
	}
	clear(p.links)
	return errors.Join(errs...)
}

// explainOpening is explain for a server that did not open. A fabric's library
// may have run out of descriptors, and reported something else.
func explainOpening(err error) error {
	const enough = 32
	var limit syscall.Rlimit
	if errors.Is(err, syscall.EMFILE) || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return explain(err)
	}
	if open, failure := os.ReadDir("/dev/fd"); errors.Is(failure, syscall.EMFILE) || uint64(len(open))+enough > limit.Cur {
		return fmt.Errorf("%w (`ulimit -n` is %d, and few descriptors are left)", err, limit.Cur)
	}
	return err
}
