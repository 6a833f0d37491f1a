package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/pool"
	"github.com/golci/golci/server"
)

// Small PutMD payloads that arrive together share an allocation of at most
// sharedBlock bytes, all of which lives as long as one of them does.
const (
	sharedPayload = 128
	sharedBlock   = 512
)

// A parcel is messages of one source and tag, which a handler takes in turn.
type parcel struct {
	key  match.Key
	to   handlers.Func
	peer *peer
	// credit and pulled are what it takes of the device's budget.
	credit, pulled int
	first, last    *delivery
	// begun counts the deliveries that the handler has been given.
	begun int
	next  *parcel
}

// A delivery is a message of a parcel.
type delivery struct {
	handlers.Message
	// spare is a small packet from an earlier use.
	spare pool.Packet
	next  *delivery
}

// parcels is a first-in, first-out list.
type parcels struct{ first, last *parcel }

func (l *parcels) push(k *parcel) {
	if l.first == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
}

func (l *parcels) pop() *parcel {
	k := l.first
	l.first, k.next = k.next, nil
	return k
}

// newParcel returns a parcel of n deliveries, and makes it ready.
func (d *Device) newParcel(p *peer, key match.Key, to handlers.Func, n int) *parcel {
	k := d.freeParcels
	if k != nil {
		d.freeParcels, k.next = k.next, nil
	} else {
		k = new(parcel)
	}
	for ; d.idleDeliveries < n; d.idleDeliveries++ {
		d.freeDeliveries = &delivery{next: d.freeDeliveries}
	}
	d.idleDeliveries -= n
	k.key, k.to, k.peer, k.first, k.begun = key, to, p, d.freeDeliveries, 0
	d.ready.push(k)
	return k
}

// seal ends k with last.
func (d *Device) seal(k *parcel, last *delivery) {
	k.last, d.freeDeliveries, last.next = last, last.next, nil
}

// packFrames makes a parcel of eager messages with so many bytes in all.
func (d *Device) packFrames(p *peer, kind cq.Kind, key match.Key, route *cachedRoute, frames []server.Frame, bytes int) {
	k := d.newParcel(p, key, route.Func, len(frames))
	k.credit = cost(bytes) + (len(frames)-1)*overhead
	d.hold(p, k.credit)
	rank := route.rank(p)
	var block []byte
	for i, m := 0, k.first; ; i, m = i+1, m.next {
		payload := frames[i].Body
		m.Kind, m.Rank, m.Tag, m.Device = kind, rank, key.Tag, d.index
		switch n := len(payload); {
		case kind == cq.IncomingMD && n <= sharedPayload && n > 0:
			room := (n + 7) &^ 7 // each is aligned as an allocation would be
			if room > len(block) {
				block = make([]byte, min(room*(len(frames)-i), sharedBlock))
			}
			m.Data, block = block[:n:n], block[room:]
		case kind == cq.IncomingMD:
			m.Data, payload = clone(payload), nil
		case n == len(m.spare.Bytes()) && n > 0:
			m.Data, m.Packet, m.spare = m.spare.Bytes(), m.spare, pool.Packet{}
			d.spares--
		default:
			m.Packet, m.Data = d.packet(kind, &m.spare, n)
		}
		if copy(m.Data, payload); i == len(frames)-1 {
			d.seal(k, m)
			return
		}
	}
}

// packArrival makes a parcel of a, whose payload and budget it takes over.
func (d *Device) packArrival(a *arrival) {
	k := d.newParcel(a.peer, a.entry.Key, a.to.Func, 1)
	k.credit, k.pulled, a.credit, a.pulled = a.credit, a.pulled, 0, 0
	m := k.first
	m.Message = handlers.Message{Kind: a.kind, Rank: a.rank, Tag: k.key.Tag, Device: d.index, Data: a.data, Parts: a.parts, Packet: a.packet}
	d.seal(k, m)
}

// deliver calls k's handler for each message that it has not had.
func (k *parcel) deliver() {
	m := k.first
	for range k.begun {
		m = m.next
	}
	for ; m != nil; m = m.next {
		k.begun++
		k.to(m.Message)
	}
}

// freeParcel recycles k, with the packets that its handler has not kept.
func (d *Device) freeParcel(k *parcel) {
	for m := k.first; m != nil; m = m.next {
		d.idleDeliveries++
		if m.Kind != cq.IncomingMD && len(m.Data) <= smallPacket && m.spare == (pool.Packet{}) {
			m.spare = d.keepSpare(m.Packet)
		} else {
			_ = m.Packet.Release() // unless there is none, or it was kept
			m.Data, m.Parts = nil, nil
		}
		m.Packet = pool.Packet{}
	}
	k.last.next, d.freeDeliveries = d.freeDeliveries, k.first
	k.to, k.next, d.freeParcels = nil, d.freeParcels, k
	d.unhold(k.peer, k.credit)
}
