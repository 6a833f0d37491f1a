package proto

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/biased"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

const (
	// shortCopy is the longest copy that is made under a lease's lock.
	shortCopy = 4 << 10
	// streamHandicap is high enough that a put into memory which no cache holds
	// does not stream, or the next would find it so again.
	streamHandicap = 1.6
)

// A lease lets a device access a peer's region without that peer's help. The
// owner revokes it before the region ends, so a leased access needs only local
// checks, and a server never sees a bad key. Nothing waits for a lease: until
// there is one, the target does the work.
type lease struct {
	handle Handle
	peer   *peer
	ask    uint64 // the op that asked for it
	// These are set by the grant, under mu, and constant after it.
	key    []byte
	mapped []byte
	unmap  func()

	mu       biased.Mutex
	granted  bool
	revoked  bool
	users    int
	onIdle   func() // called when a revoked lease loses its last user
	counters Counters

	copying        biased.Mutex
	putter, getter fastmem.Copier
}

// leases is a device's set of leases.
type leases struct {
	// recent caches the leases that are mapped. It needs no lock.
	recent [64]atomic.Pointer[lease]
	// usedOnce remembers handles, so that only a second use asks for a lease.
	usedOnce *[1024]uint64

	leaseMu sync.Mutex // device 0 revokes
	leased  map[Handle]*lease
	retired map[*peer]Counters // of the leases that are gone
}

// slot returns the place in d.recent of a lease on h's region.
func (d *Device) slot(h *Handle) *atomic.Pointer[lease] {
	return &d.recent[h.Serial()%uint64(len(d.recent))]
}

// allows reports whether a put or get lies within the mapping, and has the right.
func (l *lease) allows(kind cq.Kind, offset, n int) bool {
	return uint(offset) <= uint(len(l.mapped)) && n <= len(l.mapped)-offset && (kind == cq.Get || l.handle.Is(wire.Writable))
}

// move does a put or get on mapped memory, where buf may lie if the region is
// this rank's own. The caller is a user of l.
func (l *lease) move(kind cq.Kind, offset int, buf []byte) {
	dst, src, copier, handicap := l.mapped[offset:][:len(buf)], buf, &l.putter, float32(streamHandicap)
	if kind == cq.Get {
		dst, src, copier, handicap = src, dst, &l.getter, 0
	}
	if len(buf) > shortCopy && l.copying.TryLock() {
		copier.Give(dst, src, handicap)
		l.copying.Unlock()
	} else {
		copy(dst, src)
	}
}

// update does an atomic operation on mapped memory, if it is allowed.
func (l *lease) update(offset int, u Update, old *uint64) bool {
	if l.handle.Check(uint64(offset), 8, true) != wire.OK || !aligned(l.mapped[offset:]) {
		return false
	}
	l.mu.Lock()
	ok := !l.revoked
	if ok {
		l.counters.Atomics++
		if was := apply(u, l.mapped[offset:]); old != nil {
			*old = was
		}
	}
	l.mu.Unlock()
	return ok
}

// enter counts a user of a lease that is in force.
func (l *lease) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	ok := l.granted && !l.revoked
	if ok {
		l.users++
	}
	return ok
}

func (l *lease) leave() {
	l.mu.Lock()
	l.users--
	last := l.revoked && l.users == 0
	l.mu.Unlock()
	if last {
		if l.unmap != nil {
			l.unmap()
		}
		if l.onIdle != nil {
			l.onIdle()
		}
	}
}

// startLeased does an access under a lease. It reports blocked if the target
// has to help.
func (d *Device) startLeased(o *op) step {
	p := o.peer
	worth, large := o.worthLeasing()
	if !worth {
		return blocked
	}
	l := d.slot(&o.handle).Load()
	if l == nil || l.handle != o.handle {
		l = d.leaseOn(&o.handle)
	}
	// A notification that would have to wait must be able to say Retry.
	if l == nil || o.notify && p.queues[active].first != nil || !l.enter() {
		return blocked
	}
	if l.mapped != nil {
		defer l.leave()
		d.slot(&o.handle).Store(l)
		return l.do(o)
	}
	rights := server.LocalWrite
	if o.move = server.Read; o.kind == wire.Put {
		o.move, rights = server.Write, 0
	}
	if !large || len(l.key) == 0 || p.pulls.first != nil || o.memory == nil && !d.register(o, rights) {
		l.leave()
		return blocked
	}
	d.leaveState(o)
	o.lease = l
	o.source = wire.Bulk{Chunk: p.caps.MaxTransfer, Offset: o.arg, Key: append(o.source.Key[:0], l.key...)}
	d.enqueueTransfer(o)
	return started
}

// do does o on mapped memory. The caller is a user of l.
func (l *lease) do(o *op) step {
	if o.kind != wire.Atomic {
		l.move(o.st.Kind, int(o.arg), o.buf)
		return sent
	}
	word := l.mapped[o.arg:]
	u, err := wire.ParseUpdate(o.extra)
	if err != nil || !aligned(word) {
		return blocked
	}
	if was := apply(u, word); o.old != nil {
		*o.old = was
	}
	return sent
}

// worthLeasing reports whether a lease could speed o up, and whether o is large
// enough for a transfer.
func (o *op) worthLeasing() (worth, large bool) {
	p := o.peer
	_, mapper := p.conn.(server.Mapper)
	large = o.kind != wire.Atomic && len(o.buf) >= max(p.caps.MinRMA, 1)
	return p.caps.Bulk == server.RMA && !o.unleased && (large || mapper && o.handle.Is(wire.Shared)), large
}

// leaseOn returns the lease on h's region, granted or not, or nil.
func (d *Device) leaseOn(h *Handle) *lease {
	d.leaseMu.Lock()
	defer d.leaseMu.Unlock()
	return d.leased[*h]
}

// askLease follows an access that has gone to its target. It asks for a lease if
// that looks worth a round trip now and another at the region's end.
func (d *Device) askLease(o *op) {
	h := &o.handle
	if worth, _ := o.worthLeasing(); !worth || d.closing || d.leaseOn(h) != nil {
		return
	}
	if d.usedOnce == nil {
		d.usedOnce = new([1024]uint64)
	}
	name := h.Serial() + uint64(h.Rank())*0x9e3779b97f4a7c15
	if seen := &d.usedOnce[name%uint64(len(d.usedOnce))]; *seen != name && !h.Is(wire.Shared) {
		*seen = name
		return
	}
	ask := d.newOp(o.peer, wire.Lease, answers)
	l := &lease{handle: *h, peer: o.peer, ask: ask.id}
	d.leaseMu.Lock()
	if d.leased == nil {
		d.leased = map[Handle]*lease{}
	}
	d.leased[*h] = l
	d.leaseMu.Unlock()
	ask.handle = *h
	ask.then = func(d *Device, ask *op, err error) {
		if err != nil {
			d.dropLease(&ask.handle, nil)
		}
	}
	d.submit(ask)
}

// grant answers a request for a lease on r, which the caller holds.
func (d *Device) grant(p *peer, id uint64, r *Region) {
	if !r.lend(lessee{p.rank, d.index}) {
		d.answer(p, id, wire.BadHandle, nil)
		return
	}
	d.key = d.key[:0]
	if p.conn != nil && p.caps.Bulk == server.RMA {
		if pin := d.pin(r, p.server); pin != nil {
			d.key = pin.memory.AppendKey(d.key, p.conn)
		}
	}
	d.answer(p, id, wire.OK, d.key)
}

func (d *Device) onGrant(ask *op, key []byte) {
	l := d.leaseOn(&ask.handle)
	if l == nil || l.ask != ask.id { // the revocation came first
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.revoked {
		return
	}
	l.key, l.granted = bytes.Clone(key), true
	if m, ok := ask.peer.conn.(server.Mapper); ok && len(key) > 0 {
		l.mapped, l.unmap = m.Map(key, l.handle.Len())
	}
}

// revoke asks a lessee to give up r. It runs on device 0.
func (d *Device) revoke(r *Region, from lessee) {
	o := d.newOp(d.peer(from.rank), wire.Revoke, answers)
	o.handle, o.arg = r.handle, uint64(from.device)
	o.then = func(d *Device, _ *op, err error) {
		// A lessee that is gone is as good as one that has answered. If it is
		// this side that has closed, the region must stay.
		if !d.closed || !errors.Is(err, ErrClosed) {
			r.release()
		}
	}
	d.submit(o)
}

func (d *Device) onRevoke(p *peer, offer *wire.Offer) {
	id := offer.ID
	holder := d.rt.Device(int(offer.Arg))
	if holder == nil || !holder.dropLease(&offer.Handle, func() { d.mail(func() { d.answer(p, id, wire.OK, nil) }) }) {
		d.answer(p, id, wire.OK, nil)
	}
}

// dropLease ends the lease on h, and calls onIdle once nothing uses it. It
// reports false if there is none. It needs no device's lock.
func (d *Device) dropLease(h *Handle, onIdle func()) bool {
	d.leaseMu.Lock()
	l := d.leased[*h]
	if l == nil {
		d.leaseMu.Unlock()
		return false
	}
	delete(d.leased, *h)
	d.slot(h).CompareAndSwap(l, nil)
	l.mu.Lock()
	l.revoked, l.onIdle = true, onIdle
	l.users++
	if d.retired == nil {
		d.retired = map[*peer]Counters{}
	}
	d.retired[l.peer] = d.retired[l.peer].Plus(l.counters)
	l.mu.Unlock()
	d.leaseMu.Unlock()
	l.leave()
	return true
}

// dropLeases ends the leases on p's regions.
func (d *Device) dropLeases(p *peer) {
	var handles []Handle
	d.leaseMu.Lock()
	for h, l := range d.leased {
		if l.peer == p {
			handles = append(handles, h)
		}
	}
	d.leaseMu.Unlock()
	for i := range handles {
		d.dropLease(&handles[i], nil)
	}
}
