package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/pool"
	"github.com/golci/golci/server"
)

// A bundle holds between minBundle and maxBundle messages.
const (
	minBundle = 4
	maxBundle = 8
)

// A bundle is the payloads of several small active messages for one handler,
// which share one arrival. It keeps its packets from one use to the next.
type bundle struct {
	n, begun int
	data     [maxBundle][]byte
	packets  [maxBundle]pool.Packet
	next     *bundle
}

// bundled returns how many frames at the start of a run make a bundle, if any.
func bundled(run []server.Frame) (n int) {
	for n < min(len(run), maxBundle) && len(run[n].Body) > 0 && len(run[n].Body) <= smallPacket {
		n++
	}
	if n < minBundle {
		return 0
	}
	return n
}

// storeBundle copies the payloads of frames into a.
func (d *Device) storeBundle(a *arrival, frames []server.Frame) {
	b := d.freeBundles
	if b != nil {
		d.freeBundles = b.next
	} else {
		b = new(bundle)
	}
	a.bundle, b.n, b.begun = b, len(frames), 0
	for i := range frames {
		payload, packet := frames[i].Body, &b.packets[i]
		var data []byte
		if a.kind == cq.IncomingMD {
			data = make([]byte, len(payload))
			copy(data, payload)
		} else {
			data = d.reuse(packet, len(payload))
			copy(data, payload)
		}
		b.data[i] = data
		a.credit += cost(len(payload))
	}
	d.hold(a.peer, a.credit)
}

// reclaimBundle takes back the packets that handlers have not kept.
func (d *Device) reclaimBundle(a *arrival) {
	b := a.bundle
	if a.kind == cq.IncomingMD {
		clear(b.data[:b.n])
	} else {
		for i := range b.n {
			b.packets[i] = d.keepSpare(b.packets[i])
		}
	}
	b.next, d.freeBundles = d.freeBundles, b
}

// reuse makes *packet, a spare or the zero Packet, one of n bytes that is in
// use, and returns those.
func (d *Device) reuse(packet *pool.Packet, n int) []byte {
	data := packet.Bytes()
	if data == nil {
		*packet, _ = d.Pool.Get(n) // frames are checked against the limit
		return packet.Bytes()
	}
	if d.spares--; len(data) != n {
		_ = packet.Resize(n) // it is ours, and has the room
	}
	return data[:n]
}

// keepSpare takes a small packet back, unless a handler has kept it.
func (d *Device) keepSpare(packet pool.Packet) pool.Packet {
	if packet = packet.Move(); packet != (pool.Packet{}) {
		d.spares++
	}
	return packet
}
