//go:build linux

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

const puppetFrame = 8 * kib

var puppetHandle = wire.NewHandle(1, wire.Writable, 1, mib, 0)

// A puppet is rank 0's network, port, server and connection in a job of two,
// whose rank 1 does only what a test says. It panics if it is misused.
type puppet struct {
	bulk    server.Bulk
	owner   server.Owner
	dropped atomic.Bool
	// These are what rank 0 has sent, and the count of its open registrations.
	offers     []wire.Offer
	pulls      []wire.Pull
	registered int

	mu        sync.Mutex
	next      server.Events
	transfers []uint64
	shut      bool
}

func (p *puppet) deliver(f server.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.shut {
		p.next.Frames = append(p.next.Frames, f)
	}
}

// endTransfer ends the oldest transfer, if there is one.
func (p *puppet) endTransfer(fail bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.transfers) == 0 {
		return
	}
	done := server.Done{ID: p.transfers[0]}
	if fail {
		done.Err = errors.New("the transfer failed")
	}
	p.transfers, p.next.Done = p.transfers[1:], append(p.next.Done, done)
}

func (*puppet) Rank() int         { return 0 }
func (*puppet) Size() int         { return 2 }
func (*puppet) Host() string      { return "" }
func (*puppet) Abort(int, string) {}
func (*puppet) Close() error      { return nil }

func (p *puppet) Open(_ int, owner server.Owner) (server.Port, error) {
	p.owner = owner
	owner.Linked(1, 0, p, owner.Greeting())
	return p, nil
}

func (p *puppet) Servers() []server.Server { return []server.Server{p} }
func (*puppet) Dial(int)                   {}
func (p *puppet) Drop(int)                 { p.dropped.Store(true) }

func (*puppet) Link(context.Context, int, net.Conn) (server.Conn, error) {
	return nil, errors.ErrUnsupported
}

func (*puppet) Flush() bool              { return false }
func (*puppet) Arm(s *server.Sleep) bool { s.Blind = true; return true }

func (p *puppet) Poll(ev *server.Events) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ev.Frames, ev.Done, ev.Down = append(ev.Frames, p.next.Frames...), append(ev.Done, p.next.Done...), append(ev.Down, p.next.Down...)
	p.next.Reset()
}

type puppetMemory struct{ *puppet }

func (puppetMemory) AppendKey(dst []byte, _ server.Conn) []byte { return append(dst, "key"...) }
func (m puppetMemory) Close()                                   { m.registered-- }

func (p *puppet) Register([]byte, server.Access) (server.Memory, error) {
	p.registered++
	return puppetMemory{p}, nil
}

func (*puppet) Start() {}

func (p *puppet) Caps() server.Caps {
	return server.Caps{Server: "puppet", MaxFrame: puppetFrame, Eager: kib, Bulk: p.bulk, MaxTransfer: 32 * kib, MinRMA: kib}
}

func (p *puppet) Send(head uint32, _ uint64, body []byte) bool {
	var err error
	switch kind, _ := wire.Split(head); kind {
	case wire.Offered:
		var offer wire.Offer
		err = offer.Parse(body)
		p.offers = append(p.offers, offer)
	case wire.Pulled:
		var pull wire.Pull
		pull, err = wire.ParsePull(body)
		p.pulls = append(p.pulls, pull)
	}
	if err != nil || len(body) > puppetFrame {
		panic(fmt.Sprintf("rank 0 sent a bad frame %#x of %d bytes: %v", head, len(body), err))
	}
	return true
}

func (p *puppet) Transfer(t *server.Transfer) bool {
	if rma := t.Op == server.Read || t.Op == server.Write; p.bulk == server.NoBulk || rma != (p.bulk == server.RMA) || len(t.Local) == 0 {
		panic(fmt.Sprintf("rank 0 started a transfer of kind %d and %d bytes, on a server of kind %d", t.Op, len(t.Local), p.bulk))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.shut {
		p.transfers = append(p.transfers, t.ID)
	}
	return !p.shut
}

func (p *puppet) Shut(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shut {
		return
	}
	for _, id := range p.transfers {
		p.next.Done = append(p.next.Done, server.Done{ID: id, Err: cause})
	}
	p.shut, p.transfers, p.next.Down = true, nil, []server.Down{{Peer: 1, Err: cause}}
}
