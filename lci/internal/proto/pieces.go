package proto

import (
	"encoding/binary"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

// A send of middle size goes in pieces: a Begin frame, which is matched as an
// eager message is and costs the same credit, and then More frames. That needs no
// handshake, and the receiver copies one piece while the next is written. Only one
// such send to a peer is under way at a time.

// suitsPieces reports whether o should go in pieces now. From a region, a transfer
// is cheaper.
func (d *Device) suitsPieces(o *op) bool {
	p, n := o.peer, len(o.buf)
	return o.kind == wire.Send && p.eager < n && n <= p.inPieces && cost(n) <= p.credit && p.pieces.first == nil &&
		d.rt.regions.containing(o.buf, false) == nil
}

func (d *Device) sendPieces(o *op) step {
	p := o.peer
	d.scratch = binary.LittleEndian.AppendUint64(d.scratch[:0], uint64(len(o.buf)))
	if !d.send(p, wire.Head(wire.Begin, o.space), o.tag, d.scratch) {
		return blocked
	}
	if p.credit -= cost(len(o.buf)); d.sendData(o) {
		return sent
	}
	d.leaveState(o)
	o.state = moving
	p.pieces.push(o)
	d.review(p)
	d.stall(p)
	return started
}

// midway reports whether the rest of a send to p waits for room. Smaller payloads
// then wait too, or they could take all room before there was enough for a piece.
func (p *peer) midway() bool { return p.pieces.first != nil && p.pieces.first.kind == wire.Send }

// onBegin finds the place for a send in pieces, of which p.filling then takes care.
func (d *Device) onBegin(p *peer, key match.Key, body []byte) error {
	if len(body) != 8 || p.filling != nil {
		return wire.ErrMalformed
	}
	size := binary.LittleEndian.Uint64(body)
	if size == 0 || size > maxEager {
		return wire.ErrMalformed
	}
	o := d.newOp(p, wire.More, answers)
	o.state, o.arg, o.then, p.filling = moving, size, (*Device).filled, o
	if r := d.match(key, int(size)); r != nil {
		o.receive, o.buf = r, r.st.Data
	} else if !d.closing && d.rt.group(key.Space) != nil {
		a := d.newArrival(p, cq.Recv, key, int(size))
		d.reserve(a, int(size))
		a.filler, o.arrival, o.buf = o, a, a.data
		d.unexpected.Push(&a.entry)
		p.Unmatched++
	}
	d.charge(p, cost(int(size)))
	return nil
}

// onMore takes a piece. What the buffer has no room for is dropped.
func (d *Device) onMore(p *peer, piece []byte) error {
	o := p.filling
	if o == nil || len(piece) > int(o.arg)-o.asked {
		return wire.ErrMalformed
	}
	copy(o.buf[min(o.asked, len(o.buf)):], piece)
	if o.asked += len(piece); o.asked == int(o.arg) {
		d.finish(o, nil)
	}
	return nil
}

// redirect has the rest of a's pieces go to r, which has matched it.
func (d *Device) redirect(a *arrival, r *receive) {
	o := a.filler
	copy(r.st.Data, a.data[:o.asked])
	d.reclaim(a)
	a.filler, o.arrival, o.receive, o.buf = nil, nil, r, r.st.Data
}

func (d *Device) filled(o *op, err error) {
	if o.peer.filling = nil; o.receive != nil {
		d.receivePulled(o, err)
		return
	}
	if err == nil {
		o.peer.received(int(o.arg))
	}
	if a := o.arrival; a != nil {
		// If its peer is gone, it stays as an offer does, which cannot be pulled.
		if a.filler = nil; err != nil {
			d.reclaim(a)
			a.offer, a.packet, a.data = true, pool.Packet{}, nil
		}
	}
}
