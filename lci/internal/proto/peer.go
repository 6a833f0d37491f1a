package proto

import (
	"errors"
	"fmt"
	"time"

	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

// A peer is a device's state for one rank that it has dealt with.
type peer struct {
	rank int32
	// direct has a bit for each class whose posts may go straight out: the peer
	// is open and not midway, and the class has no backlog.
	direct uint8
	// eager is the largest payload to send in one frame, and surePutMD the
	// largest PutMD that the peer cannot refuse.
	eager, surePutMD int
	credit           int
	conn             server.Conn // nil until linked
	server           server.Server
	inPieces         int // the largest send that may go in pieces
	grant            int // the least credit that it returns at once
	caps             server.Caps
	Counters

	// burstPoll is the poll that the last post followed. burstAt is the time of
	// the last that was not the first after a poll.
	burstPoll uint64
	burstAt   time.Duration

	// owed is the credit that the peer has spent and not got back.
	owed int
	// throttled says that the peer holds our credit back, and throttling that
	// we hold back its.
	throttled, throttling bool

	control       []controlFrame // waiting for room, before all else
	queues        [classes]opList
	offers        [classes]int // sent and not finished
	pulls, pieces opList       // transfers to start
	filling       *op          // takes its send in pieces
	transfers     int          // open, without those of pieces
	active        int          // operations in any state
	stalled       bool
	offered       map[uint64]*arrival // its offers that wait here, by ID
	spareBulks    []*wire.Bulk

	// closing says that the peer takes no more work, and bye that we have sent
	// our last frame, and byeOut that the server has flushed it.
	closing, bye, byeOut bool
	// broken says that it broke the protocol, and is not listened to.
	broken bool
	gone   *PeerError
}

// peer returns the state for a world rank, and connects on first use.
func (d *Device) peer(rank int32) *peer {
	if p := d.byRank[rank]; p != nil {
		return p
	}
	return d.meet(rank)
}

// known returns the state for a world rank, or nil.
func (d *Device) known(rank int32) *peer { return d.byRank[rank] }

func (d *Device) meet(rank int32) *peer {
	p := &peer{rank: rank}
	d.byRank[rank] = p
	d.peers = append(d.peers, p)
	switch {
	case d.closed:
	case int(rank) == d.rt.rank:
		self := newSelf(rank)
		d.servers = append(d.servers, self)
		d.link(p, self, self, (*owner)(d).Greeting())
	default:
		d.port.Dial(int(rank))
	}
	if d.closing {
		d.announceClosing(p)
	}
	return p
}

func (d *Device) link(p *peer, s server.Server, conn server.Conn, greeting []byte) {
	p.server, p.conn, p.caps = s, conn, conn.Caps()
	conn.Start()
	g, err := wire.ParseGreeting(greeting)
	if err != nil {
		d.reject(p, err)
		return
	}
	p.credit, p.grant, p.surePutMD = g.Window, g.Window/4, g.SurePutMD
	p.eager = min(p.caps.Eager, maxEager, largestEager(g.Window))
	p.inPieces = min(p.caps.InPieces, maxEager, largestEager(g.Window))
	d.review(p)
	d.stall(p)
	d.rt.cfg.Logger.Debug("connected", "device", d.index, "peer", p.rank, "server", p.caps.Server)
}

// review recomputes p.direct.
func (d *Device) review(p *peer) {
	p.direct = 0
	if p.conn == nil || p.closing || p.gone != nil || d.closing || p.midway() {
		return
	}
	for c := range p.queues {
		if p.queues[c].first == nil {
			p.direct |= 1 << c
		}
	}
}

// refusal returns why a new operation cannot go to p, or nil.
func (d *Device) refusal(p *peer) error {
	switch {
	case d.closing:
		return ErrClosed
	case p.gone != nil:
		return p.gone
	case p.closing:
		return &PeerError{Rank: int(p.rank), Err: ErrPeerClosed}
	}
	return nil
}

// reject takes down a peer that has broken the protocol.
func (d *Device) reject(p *peer, err error) {
	p.broken = true
	d.shut(p, fmt.Errorf("it broke the protocol: %w", err))
}

// shut starts to take p down. What it has already sent is still delivered.
func (d *Device) shut(p *peer, cause error) {
	if p.gone != nil {
		return
	}
	if p.conn == nil {
		d.down(p, cause)
	} else {
		p.conn.Shut(cause)
	}
}

// down ends everything that names p, whose server has finished with it.
func (d *Device) down(p *peer, cause error) {
	if p.gone != nil {
		return
	}
	if p.closing && !p.broken {
		cause = ErrPeerClosed
	}
	p.gone = &PeerError{Rank: int(p.rank), Err: cause}
	d.review(p)
	if !errors.Is(cause, ErrPeerClosed) && !p.bye {
		d.rt.cfg.Logger.Warn("peer lost", "device", d.index, "peer", p.rank, "cause", cause)
		d.rt.fail(p.gone)
	}
	d.abandon(p, p.gone)
	for _, n := range d.receives.All() {
		if n.Key.Rank == p.rank {
			d.withdraw(n.Item, p.gone)
		}
	}
	d.dropOffers(p)
	if int(p.rank) != d.rt.rank {
		d.port.Drop(int(p.rank))
	}
}

// abandon ends p's operations and leases. No server is using their buffers.
func (d *Device) abandon(p *peer, err error) {
	p.control = nil
	// Children go first. A fresh op is its poster's, who is polling for room.
	for _, children := range [...]bool{true, false} {
		for _, o := range d.slots {
			if o.peer == p && o.state > fresh && (o.parent != nil) == children {
				d.abort(o, err)
			}
		}
	}
	d.dropLeases(p)
}

// owner is a Device as its network sees it.
type owner Device

func (o *owner) Greeting() []byte {
	g := wire.Greeting{Window: o.window, SurePutMD: int(o.rt.cfg.MaxPutMD)}
	if o.rt.cfg.Allocator != nil {
		g.SurePutMD = -1
	}
	return g.Append(nil)
}

func (o *owner) Linked(rank, index int, conn server.Conn, greeting []byte) {
	d := (*Device)(o)
	greeting = append([]byte(nil), greeting...)
	d.mail(func() {
		if !d.closed {
			d.link(d.peer(int32(rank)), d.servers[index], conn, greeting)
		}
	})
}

func (o *owner) Lost(rank int, cause error) {
	d := (*Device)(o)
	d.mail(func() {
		if !d.closed {
			d.shut(d.peer(int32(rank)), cause)
		}
	})
}

func (o *owner) Wake() { o.alarm.Ring() }
