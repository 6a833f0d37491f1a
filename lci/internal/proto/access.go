package proto

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
)

// Update is an atomic operation with its operands.
type Update = wire.Update

// The atomic operations.
const (
	Add            = wire.Add
	Swap           = wire.Swap
	CompareAndSwap = wire.CompareAndSwap
)

// aligned reports whether word is fit for apply.
func aligned(word []byte) bool { return segment.Address(word)%8 == 0 }

// apply does u on the first eight bytes of mem, and returns their old value.
func apply(u Update, mem []byte) uint64 {
	word := (*uint64)(unsafe.Pointer((*[8]byte)(mem)))
	switch u.Op {
	case Add:
		return atomic.AddUint64(word, u.Operand) - u.Operand
	case Swap:
		return atomic.SwapUint64(word, u.Operand)
	}
	fastmem.Fence() // a comparison that fails is only a load, and could pass a put
	for {
		if old := atomic.LoadUint64(word); old != u.Expect || atomic.CompareAndSwapUint64(word, old, u.Operand) {
			return old
		}
	}
}

// checkAccess makes the checks that need nobody's help.
func (e *Endpoint) checkAccess(h *Handle, offset, n int, write bool) error {
	code := h.Check(uint64(offset), n, write)
	if h.Rank() >= e.Device.rt.size {
		code = wire.BadHandle
	}
	if code != wire.OK {
		return accessError(code, h, offset, n)
	}
	return nil
}

// Access posts a put or a get.
func (e *Endpoint) Access(kind cq.Kind, h *Handle, offset int, buf []byte, comp cq.Completion, opts []Option) (Result, error) {
	var f flags
	if len(opts) > 0 {
		var err error
		if f, err = options(opts).check(postOptions | notify); err != nil {
			return 0, err
		}
	}
	d := e.Device
	// A put on mapped memory ends without a fence, so a later load could pass it.
	if hasPut := d.rt.hasPut.Load(); kind == cq.Get && hasPut {
		fastmem.Fence()
	} else if kind == cq.Put && !hasPut {
		d.rt.hasPut.Store(true)
	}
	if l := d.slot(h).Load(); l != nil && l.handle.Equal(h) && f&(notify|alwaysSignal) == 0 && l.allows(kind, offset, len(buf)) {
		switch l.mu.Lock(); {
		case l.revoked:
		case len(buf) > shortCopy:
			l.counters.count(kind, len(buf))
			l.users++
			l.mu.Unlock()
			l.move(kind, offset, buf)
			l.leave()
			return Done, nil
		case kind == cq.Put:
			l.counters.count(cq.Put, len(buf))
			copy(l.mapped[offset:], buf)
			l.mu.Unlock()
			return Done, nil
		default:
			l.counters.count(cq.Get, len(buf))
			copy(buf, l.mapped[offset:])
			l.mu.Unlock()
			return Done, nil
		}
		l.mu.Unlock()
	}
	if err := e.checkAccess(h, offset, len(buf), kind == cq.Put); err != nil {
		return 0, err
	}
	var space uint32
	note := options(opts).find(notify)
	if f&notify != 0 {
		member := e.Group.rankOf(int32(h.Rank()))
		var rank int32
		switch rank, space = e.target(member); {
		case member < 0:
			return 0, invalid("cannot notify world rank %d, which is not in the team", h.Rank())
		case rank < 0 || note.tag == AnyTag:
			return 0, e.badTarget(member)
		case len(note.data) > MaxNotify:
			return 0, invalid("a notification of %d bytes is past the limit of %d", len(note.data), MaxNotify)
		}
	}
	frame := wire.Put
	if kind == cq.Get {
		frame = wire.Get
	}
	d.lock()
	o := d.newAccess(kind, frame, h, offset, len(buf))
	o.buf, o.st.Data = buf, buf
	if o.notify = f&notify != 0; o.notify {
		o.space, o.tag, o.st.Tag, o.extra = space, note.tag, note.tag, append(o.extra, note.data...)
	}
	return d.post(o, comp, f, opts)
}

// Atomic posts an atomic operation.
func (e *Endpoint) Atomic(h *Handle, offset int, u Update, old *uint64, comp cq.Completion, opts []Option) (Result, error) {
	var f flags
	if len(opts) > 0 {
		var err error
		if f, err = options(opts).check(postOptions); err != nil {
			return 0, err
		}
	}
	d := e.Device
	if l := d.slot(h).Load(); l != nil && l.handle.Equal(h) && f&alwaysSignal == 0 && l.update(offset, u, old) {
		return Done, nil
	}
	if err := e.checkAccess(h, offset, 8, true); err != nil {
		return 0, err
	}
	d.lock()
	o := d.newAccess(cq.Atomic, wire.Atomic, h, offset, 8)
	o.old, o.extra = old, u.Append(o.extra)
	return d.post(o, comp, f, opts)
}

func (d *Device) newAccess(kind cq.Kind, frame wire.Kind, h *Handle, offset, n int) *op {
	o := d.newOp(d.peer(int32(h.Rank())), frame, access)
	o.handle, o.arg = *h, uint64(offset)
	o.st.Kind, o.st.Rank, o.st.Len = kind, h.Rank(), n
	return o
}

// raise turns an access that has succeeded into its notification.
func (d *Device) raise(o *op) {
	d.unregister(o)
	if o.lease != nil {
		o.lease.leave()
		o.lease = nil
	}
	o.kind, o.class, o.buf, o.notify = wire.Notify, active, o.extra, false
	d.submit(o)
}

// onAccess does at the target what an initiator could not do by itself.
func (d *Device) onAccess(p *peer, key match.Key, offer *wire.Offer) error {
	if offer.Flags&wire.HasNotify != 0 {
		d.charge(p, cost(len(offer.Extra)))
	}
	r := d.rt.regions.hold(&offer.Handle)
	if r == nil {
		d.answer(p, offer.ID, wire.BadHandle, nil)
		return nil
	}
	defer r.release()
	if code := r.handle.Check(offer.Arg, offer.Size, offer.Kind == wire.Put || offer.Kind == wire.Atomic); code != wire.OK {
		d.answer(p, offer.ID, code, nil)
		return nil
	}
	mem := r.buf[offer.Arg:][:offer.Size]
	switch {
	case offer.Kind == wire.Lease:
		d.grant(p, offer.ID, r)
	case offer.Kind == wire.Atomic:
		u, err := wire.ParseUpdate(offer.Extra)
		if err != nil || len(mem) != 8 {
			return wire.ErrMalformed
		}
		if !aligned(mem) {
			d.answer(p, offer.ID, wire.Range, nil)
			break
		}
		d.scratch = binary.LittleEndian.AppendUint64(d.scratch[:0], apply(u, mem))
		d.answer(p, offer.ID, wire.OK, d.scratch)
	case offer.Kind == wire.Get:
		o := d.newOp(p, wire.Reply, answers)
		o.tag, o.buf, o.region = offer.ID, mem, r.again()
		d.submit(o)
	case offer.Flags&wire.HasInline != 0:
		copy(mem, offer.Inline)
		d.answer(p, offer.ID, wire.OK, nil)
		if offer.Flags&wire.HasNotify != 0 {
			d.onNotification(p, key, offer.Extra)
		}
	default:
		o := d.newPull(p, offer.ID, &offer.Bulk, mem, nil)
		if o.region = r.again(); offer.Flags&wire.HasNotify != 0 {
			o.space, o.tag, o.extra, o.then = key.Space, key.Tag, append(o.extra, offer.Extra...), (*Device).putPulled
		}
		d.startPull(o)
	}
	return nil
}

func (d *Device) putPulled(o *op, err error) {
	if err == nil {
		d.onNotification(o.peer, match.Key{Tag: o.tag, Space: o.space, Rank: o.peer.rank}, o.extra)
	}
}
