package proto

import (
	"bytes"

	"github.com/golci/golci/lci/internal/wire"
)

// A step is how far an attempt to start an op got.
type step uint8

const (
	blocked step = iota // nothing happened
	sent                // it has finished
	started             // it is under way, in the state that it was given
)

// try starts a fresh op, unless others of its class wait before it.
func (d *Device) try(o *op) step {
	if o.peer.queues[o.class].first != nil {
		return blocked
	}
	return d.start(o)
}

// proceed acts on the outcome of try.
func (d *Device) proceed(o *op, s step) {
	switch p := o.peer; s {
	case sent:
		d.finish(o, nil)
	case blocked:
		o.state = backlogged
		p.queues[o.class].push(o)
		p.direct &^= 1 << o.class
		if o.seq != 0 {
			p.Backlog++
			d.backlog++
		}
		d.stall(p)
	}
}

// submit starts or queues a fresh op on the protocol's own behalf.
func (d *Device) submit(o *op) {
	p := o.peer
	switch {
	case p.gone != nil:
		d.finish(o, p.gone)
	case d.closed:
		d.finish(o, ErrClosed)
	case p.closing && o.class != answers:
		d.finish(o, &PeerError{Rank: int(p.rank), Err: ErrPeerClosed})
	default:
		d.proceed(o, d.try(o))
	}
}

// start sends o as one frame or in pieces, makes it an offer, or does it directly.
func (d *Device) start(o *op) step {
	p, n := o.peer, len(o.buf)
	if p.conn == nil {
		return blocked
	}
	switch {
	case o.class == access:
		if s := d.startLeased(o); s != blocked {
			return s
		}
	case d.suitsPieces(o):
		return d.sendPieces(o)
	case o.kind > wire.Reply || n > p.eager || o.kind == wire.PutMD && n > p.surePutMD:
	case o.kind == wire.Reply:
		return d.sendWhole(o, 0)
	case cost(n) <= p.credit:
		return d.sendWhole(o, cost(n))
	case !p.throttled && cost(n) <= p.grant:
		return blocked // enough is on its way; more might never add up beside other classes
	}
	return d.sendOffer(o)
}

func (d *Device) sendWhole(o *op, credit int) step {
	if o.peer.midway() || !d.send(o.peer, wire.Head(o.kind, o.space), o.tag, o.buf) {
		return blocked
	}
	o.peer.credit -= credit
	return sent
}

func (d *Device) sendOffer(o *op) step {
	p := o.peer
	if p.offers[o.class] >= MaxOffers && o.class != answers {
		return blocked
	}
	offer := wire.Offer{Kind: o.kind, ID: o.id, Size: o.size(), Arg: o.arg}
	credit := 0
	fits := offer.Size <= min(p.eager, p.caps.MaxFrame-wire.MaxOfferHeader)
	if fits && p.midway() {
		return blocked
	}
	switch o.kind {
	case wire.PutMD, wire.Parts:
		if fits && cost(offer.Size) <= p.credit {
			offer.Flags, credit = wire.HasInline, cost(offer.Size)
		}
	case wire.Put:
		if fits { // it goes straight into its region, and costs no credit
			offer.Flags = wire.HasInline
		}
		if o.notify && cost(len(o.extra)) <= p.credit {
			offer.Flags |= wire.HasNotify
			offer.Extra, credit = o.extra, cost(len(o.extra))
		}
	case wire.Atomic:
		offer.Extra = o.extra
	}
	if o.kind >= wire.Put {
		offer.Flags |= wire.HasHandle
		offer.Handle = o.handle
	}
	if carries := o.kind <= wire.Reply || o.kind == wire.Put; carries && !fits && d.expose(o, &offer.Bulk) {
		offer.Flags |= wire.HasBulk
	}
	body := offer.Append(d.scratch[:0])
	if offer.Flags&wire.HasInline != 0 {
		body = append(body, o.buf...)
		for _, part := range o.parts {
			body = append(body, part...)
		}
	}
	d.scratch = body
	if !d.send(p, wire.Head(wire.Offered, o.space), o.tag, body) {
		return blocked
	}
	p.credit -= credit
	if offer.Flags&wire.HasNotify != 0 {
		o.notify, o.carried = false, true
	}
	d.leaveState(o)
	o.state = offered
	p.offers[o.class]++
	if o.class == access {
		d.askLease(o)
	}
	return started
}

// size returns the length of the payload that o offers, or asks for.
func (o *op) size() int {
	n := len(o.buf)
	for _, part := range o.parts {
		n += len(part)
	}
	if o.kind == wire.Atomic {
		return 8
	}
	return n
}

func (d *Device) send(p *peer, head uint32, tag uint64, body []byte) bool {
	if !p.conn.Send(head, tag, body) {
		return false
	}
	d.dirty = true
	return true
}

// A controlFrame is a frame of the protocol's own that found no room. Their
// number is bounded by the peer's operations.
type controlFrame struct {
	head uint32
	tag  uint64
	body []byte
}

// control sends a frame now or as soon as there is room.
func (d *Device) control(p *peer, head uint32, tag uint64, body []byte) {
	if p.gone != nil || p.bye || d.closed {
		return
	}
	if len(p.control) > 0 || p.conn == nil || !d.send(p, head, tag, body) {
		p.control = append(p.control, controlFrame{head, tag, bytes.Clone(body)})
		d.stall(p)
	}
}

// answer finishes an offer of p.
func (d *Device) answer(p *peer, id uint64, code wire.Code, body []byte) {
	d.control(p, wire.Head(wire.Finish, uint32(code)), id, body)
}

// stall has each poll resume p's work, until none is left.
func (d *Device) stall(p *peer) {
	if !p.stalled {
		p.stalled = true
		d.stalled = append(d.stalled, p)
	}
}

// resumeAll retries stalled work, and reports whether any moved.
func (d *Device) resumeAll() (worked bool) {
	kept := 0
	for i := 0; i < len(d.stalled); i++ { // resume may append
		p := d.stalled[i]
		if p.conn != nil && p.gone == nil {
			worked = d.resume(p) || worked
		}
		if p.stalled = p.conn != nil && p.gone == nil && d.waiting(p); p.stalled {
			d.stalled[kept] = p
			kept++
		}
	}
	d.stalled = d.stalled[:kept]
	return worked
}

func (d *Device) resume(p *peer) (worked bool) {
	for len(p.control) > 0 {
		f := p.control[0]
		if !d.send(p, f.head, f.tag, f.body) {
			return worked
		}
		p.control, worked = p.control[1:], true
	}
	for c := range classes {
		queue := &p.queues[classes-1-c]
		for o := queue.first; o != nil; o = queue.first {
			s := d.start(o)
			if s == blocked {
				break
			}
			d.proceed(o, s)
			worked = true
		}
	}
	worked = d.resumeTransfers(p) || worked
	if d.owesBye(p) && p.conn.Send(wire.Head(wire.Bye, 0), 0, nil) {
		p.bye, worked = true, true
	}
	if p.bye && !p.byeOut && !p.server.Flush() {
		p.byeOut, worked = true, true
	}
	return worked
}

func (d *Device) waiting(p *peer) bool {
	for c := range p.queues {
		if p.queues[c].first != nil {
			return true
		}
	}
	return len(p.control) > 0 || p.pulls.first != nil || p.pieces.first != nil || d.owesBye(p) || p.bye != p.byeOut
}
