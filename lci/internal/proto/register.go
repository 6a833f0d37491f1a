package proto

import (
	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

// A pin is a region's registration with one server. It serves every transfer
// within the region, and outlives the region until the last has ended.
type pin struct {
	memory server.Memory
	base   uintptr
	refs   int
	// segment keeps library memory mapped.
	segment *segment.Segment
}

type pinKey struct {
	region *Region
	server server.Server
}

// register gives o.buf a registration with rights, and reports whether it could.
func (d *Device) register(o *op, rights server.Access) bool {
	s := o.peer.server
	r := o.region
	if r == nil {
		r = d.rt.regions.containing(o.buf, rights&server.LocalWrite != 0)
	}
	if r != nil {
		if o.pin = d.pin(r, s); o.pin != nil {
			o.pin.refs++
			o.memory = o.pin.memory
			return true
		}
	}
	memory, err := s.Register(o.buf, rights)
	if err != nil {
		d.rt.cfg.Logger.Debug("registration failed; using frames", "device", d.index, "cause", err)
		return false
	}
	o.memory = memory
	return true
}

func (d *Device) unregister(o *op) {
	if o.pin != nil {
		d.unpin(o.pin)
	} else if o.memory != nil && !d.closed {
		o.memory.Close()
	}
	o.memory, o.pin = nil, nil
}

// expose registers the payload of an offer, and describes it in b.
func (d *Device) expose(o *op, b *wire.Bulk) bool {
	p := o.peer
	rights := server.Access(0)
	if p.caps.Bulk == server.RMA {
		rights = server.RemoteRead
	}
	if p.caps.Bulk == server.NoBulk || o.memory == nil && !d.register(o, rights) {
		return false
	}
	b.Chunk = p.caps.MaxTransfer
	if p.caps.Bulk == server.Tokens {
		return true
	}
	d.key = o.memory.AppendKey(d.key[:0], p.conn)
	if b.Key = d.key; o.pin != nil {
		b.Offset = uint64(segment.Address(o.buf) - o.pin.base)
	}
	return len(b.Key) > 0
}

// pin returns r's registration with s, or nil if it can have none.
func (d *Device) pin(r *Region, s server.Server) *pin {
	if p, known := d.pins[pinKey{r, s}]; known {
		return p
	}
	if len(r.buf) == 0 || !r.pinnedBy(d) {
		return nil
	}
	rights := server.RemoteRead
	if r.handle.Is(wire.Writable) {
		rights |= server.LocalWrite | server.RemoteWrite
	}
	// A failure is remembered too: parts of the region may yet be registered.
	var p *pin
	if memory, err := s.Register(r.buf, rights); err == nil {
		p = &pin{memory: memory, base: segment.Address(r.buf), refs: 1, segment: segment.Hold(r.buf)}
	} else {
		d.rt.cfg.Logger.Warn("a region could not be registered; its transfers will be slower", "device", d.index, "cause", err)
	}
	if d.pins == nil {
		d.pins = map[pinKey]*pin{}
	}
	d.pins[pinKey{r, s}] = p
	return p
}

// dropPins drops the registrations of a region that has ended.
func (d *Device) dropPins(r *Region) {
	for _, s := range d.servers {
		if p := d.pins[pinKey{r, s}]; p != nil {
			d.unpin(p)
		}
		delete(d.pins, pinKey{r, s})
	}
}

func (d *Device) unpin(p *pin) {
	if p.refs--; p.refs == 0 {
		if !d.closed {
			p.memory.Close()
		}
		p.segment.Release()
	}
}
