package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

// An arrival is a message that the program has not taken yet. A send waits in
// Device.unexpected, and an active message in Device.lanes.
type arrival struct {
	entry match.Entry[arrival]
	next  *arrival
	// spare is a small packet from an earlier use.
	spare pool.Packet
	content
}

type content struct {
	peer *peer
	size int
	kind cq.Kind // cq.Recv for a send
	// offer says that the peer awaits a Finish for id, and has the payload
	// unless inline. pulling says that the payload is on its way.
	offer, inline, pulling bool
	nparts                 int32
	id                     uint64
	bulk                   *wire.Bulk
	// filler is set while the pieces of a send are coming.
	filler *op

	data  []byte
	parts [][]byte
	// Data that is not the receiver's own lies in packet or in large.
	packet pool.Packet
	large  *[]byte
	// credit and pulled are what it takes of the device's budget.
	credit, pulled int
	// to is where an active message goes, once that is settled.
	to   handlers.Route
	rank int // in its team, once to is set
}

func (d *Device) newArrival(p *peer, kind cq.Kind, key match.Key, size int) *arrival {
	a := d.freeArrivals
	if a != nil {
		d.freeArrivals, a.next = a.next, nil
	} else {
		a = new(arrival)
		a.entry.Item = a
	}
	a.entry.Key, a.peer, a.kind, a.size = key, p, kind, size
	return a
}

// freeArrival recycles a, whose packet has been released or handed on.
func (d *Device) freeArrival(a *arrival) {
	p, credit := a.peer, a.credit
	if o := a.filler; o != nil { // the rest is dropped
		o.arrival, o.buf = nil, nil
	}
	if d.unpull(&a.pulled); a.large != nil {
		putLarge(a.large)
	}
	a.content = content{}
	a.next, d.freeArrivals = d.freeArrivals, a
	if credit > 0 {
		d.unhold(p, credit)
	}
}

// unpull frees a message's part of the budget for pulled messages.
func (d *Device) unpull(part *int) {
	if *part > 0 {
		d.pulled -= *part
		*part = 0
		d.retryStarved()
	}
}

// store copies a payload that came unasked into a.
func (d *Device) store(a *arrival, payload []byte) {
	d.reserve(a, len(payload))
	copy(a.data, payload)
}

// reserve gives a the room for such a payload.
func (d *Device) reserve(a *arrival, n int) {
	if n > pool.MaxSize {
		a.large = getLarge(n)
		a.data = (*a.large)[:n]
	} else {
		a.packet, a.data = d.packet(a.kind, &a.spare, n)
	}
	a.credit = cost(n)
	d.hold(a.peer, a.credit)
}

// whole reports whether a send's payload is all here.
func (a *arrival) whole() bool { return !a.offer && a.filler == nil }

// smallPacket is the least room that a packet has.
const smallPacket = 64

// packet returns a place for n bytes of a message, which is *spare if that fits.
// Of empty messages, only a PutB needs one.
func (d *Device) packet(kind cq.Kind, spare *pool.Packet, n int) (packet pool.Packet, data []byte) {
	switch {
	case n == 0 && kind != cq.IncomingB:
	case n <= smallPacket && *spare != pool.Packet{}:
		packet, *spare = *spare, pool.Packet{}
		d.spares--
		_ = packet.Resize(n) // it is ours, and has the room
	default:
		packet, _ = d.inbox.Get(n) // frames are checked against the limit
	}
	return packet, packet.Bytes()
}

// keepSpare takes a small packet back, unless a handler has kept it.
func (d *Device) keepSpare(packet pool.Packet) pool.Packet {
	if packet = packet.Move(); packet != (pool.Packet{}) {
		d.spares++
	}
	return packet
}

// reclaim takes a's packet back.
func (d *Device) reclaim(a *arrival) {
	if len(a.data) > smallPacket || a.spare != (pool.Packet{}) {
		_ = a.packet.Release() // an empty message has none
	} else {
		a.spare = d.keepSpare(a.packet)
	}
}

// clone returns a copy of payload that is never nil, and has no room to spare.
func clone(payload []byte) []byte {
	data := make([]byte, len(payload))
	copy(data, payload)
	return data
}

// remember keeps what it takes to pull an offer later, or to cancel it.
func (a *arrival) remember(offer *wire.Offer) {
	a.offer, a.id = true, offer.ID
	if offer.Flags&wire.HasBulk != 0 {
		a.bulk = a.peer.keepBulk(&offer.Bulk)
	}
	if a.peer.offered == nil {
		a.peer.offered = map[uint64]*arrival{}
	}
	a.peer.offered[a.id] = a
}

func (p *peer) keepBulk(from *wire.Bulk) (b *wire.Bulk) {
	if n := len(p.spareBulks); n > 0 {
		b, p.spareBulks = p.spareBulks[n-1], p.spareBulks[:n-1]
	} else {
		b = new(wire.Bulk)
	}
	b.Chunk, b.Offset, b.Key = from.Chunk, from.Offset, append(b.Key[:0], from.Key...)
	return b
}

// forget undoes remember. What it returns is valid until the next remember.
func (a *arrival) forget() *wire.Bulk {
	p, b := a.peer, a.bulk
	delete(p.offered, a.id)
	a.offer, a.bulk = false, nil
	if b == nil {
		return &noBulk
	}
	p.spareBulks = append(p.spareBulks, b)
	return b
}

var noBulk wire.Bulk

// turnAway drops a waiting message, and gives its sender code if it waits.
func (d *Device) turnAway(a *arrival, code wire.Code) {
	if a.offer {
		d.answer(a.peer, a.id, code, nil)
		a.forget()
	}
	key := a.entry.Key
	if a.kind == cq.Recv {
		d.unexpected.Remove(&a.entry)
	} else {
		d.lanes.Remove(&a.entry.Node)
	}
	a.peer.Unmatched--
	_ = a.packet.Release() // an offer has none
	active := a.kind != cq.Recv
	d.freeArrival(a)
	if active {
		d.retryLane(key)
	}
}

// purge ends the receives and drops the waiting messages of some matching spaces.
func (d *Device) purge(spaces func(uint32) bool, err error, code wire.Code) {
	for _, n := range d.receives.All() {
		if spaces(n.Key.Space) {
			d.withdraw(n.Item, err)
		}
	}
	for _, n := range append(d.unexpected.All(), d.lanes.All()...) {
		if spaces(n.Key.Space) && !n.Item.pulling {
			d.turnAway(n.Item, code)
		}
	}
}

// dropOffers drops the active messages whose payload is lost with p. Its sends
// stay, so that the receives which match them fail in their place.
func (d *Device) dropOffers(p *peer) {
	if len(p.offered) == 0 {
		return
	}
	for _, n := range d.lanes.All() {
		if a := n.Item; a.peer == p && a.offer && !a.inline {
			d.turnAway(a, wire.Closed)
		}
	}
}
