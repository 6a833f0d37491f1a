package simtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

const slots = 4

// A region is a counter, which any number of operations add to, and slots,
// each of which one operation uses at a time.
type region struct {
	*lci.Region
	owner  *rank
	handle lci.Handle
	mem    []byte
	want   []byte // what mem holds, outside busy slots
	busy   [slots]bool
	counts map[uint64]bool // that FetchAdd has returned
	adds   int             // that may have taken effect

	readOnly, allocated bool
	leaving, stale      bool
}

// readable reports whether g's memory may be looked at.
func (g *region) readable() bool { return !g.leaving && !g.owner.gone }

func (r *rank) slotSize() int { return 3 * r.scale }

func (r *rank) register() {
	size := 8 + slots*r.slotSize()
	g := &region{owner: r, counts: map[uint64]bool{}, want: bytes.Clone(contents(len(r.ops), size))}
	clear(g.want[:8])
	register := r.rt.Register
	if g.allocated = r.oneIn(4); !g.allocated {
		g.mem = r.arena.alloc(size + 8)
		g.mem = g.mem[-uintptr(unsafe.Pointer(&g.mem[0]))%8:][:size]
		if g.readOnly = r.oneIn(5); g.readOnly {
			register = r.rt.RegisterReadOnly
		}
	}
	var err error
	r.call(func() {
		if g.allocated {
			g.Region, err = r.rt.Alloc(size)
		} else {
			g.Region, err = register(g.mem)
		}
	})
	if err != nil {
		r.failf("rank %d: registering: %w", r.id, err)
		return
	}
	g.mem, g.handle = g.Bytes(), g.Handle()
	copy(g.mem, g.want)
	r.regions = append(r.regions, g)
}

func (r *rank) deregister() {
	if len(r.regions) == 0 {
		return
	}
	g := pick(r.rng, r.regions...)
	if g.owner != r || g.leaving {
		return
	}
	g.leaving = true
	o := r.newOp(cq.Deregister, 0, r.id, 0, len(g.mem))
	r.note(o, "deregister", 0)
	var err error
	r.call(func() {
		err = g.PostDeregister(cq.Func(func(s lci.Status) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if o.ended {
				r.failf("%v: a signal too many", o)
			}
			o.end(s)
			if g.stale = true; !g.allocated {
				clear(g.mem) // the arena notices a later write, and a get a later read
			}
		}))
	})
	if err != nil {
		r.failf("%v: %w", o, err)
	}
}

// newAccess returns an operation on g, with the errors that g has in store.
func (r *rank) newAccess(kind cq.Kind, g *region, size int) *op {
	o := r.newOp(kind, r.anyDevice(), g.owner.id, 0, size)
	if g.readOnly && kind != cq.Get {
		o.must = lci.ErrReadOnly
	}
	if g.stale {
		o.must = errors.Join(o.must, lci.ErrBadHandle)
	}
	o.region = g
	return o
}

// access puts, gets or swaps in a free slot of some region.
func (r *rank) access() {
	if len(r.regions) == 0 {
		r.register()
		return
	}
	g, slot := pick(r.rng, r.regions...), r.rng.IntN(slots)
	if g.busy[slot] {
		return
	}
	g.busy[slot] = true
	kind, size, offset := pick(r.rng, cq.Put, cq.Put, cq.Get, cq.Get, cq.Atomic), 8, 8+slot*r.slotSize()
	if kind != cq.Atomic {
		size = min(r.anySize(), r.slotSize())
		offset += r.rng.IntN(r.slotSize() - size + 1)
	}
	o := r.newAccess(kind, g, size)
	team, before := r.devices[o.device], g.want[offset:][:size]
	after, mem := before, g.mem[offset:][:size]
	if r.oneIn(25) {
		offset, o.must = pick(r.rng, -8, len(g.want)-size+1), errors.Join(o.must, lci.ErrRange)
	}

	var post func(cq.Completion, ...lci.Option) (lci.Result, error)
	old := new(uint64)
	switch kind {
	case cq.Put:
		o.buf, after = r.arena.alloc(size), contents(o.id, size)
		copy(o.buf, after)
		post = func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return team.Put(g.handle, offset, o.buf, c, opts...)
		}
	case cq.Get:
		o.buf = r.arena.alloc(size)
		post = func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return team.Get(g.handle, offset, o.buf, c, opts...)
		}
	default:
		value, swap := binary.NativeEndian.Uint64(contents(o.id, 8)), r.oneIn(2)
		miss := pick[uint64](r.rng, 0, 1)
		expect := binary.NativeEndian.Uint64(before) + miss
		if swap || miss == 0 {
			after = contents(o.id, 8)
		}
		post = func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			if swap {
				return team.Swap(g.handle, offset, value, old, c, opts...)
			}
			return team.CompareAndSwap(g.handle, offset, expect, value, old, c, opts...)
		}
	}

	visible := func(when string) {
		if g.readable() && !holds(mem, after) {
			r.failf("%v: the target's memory is wrong at %s", o, when)
		}
	}
	o.undo = func() { o.awaitsNotice, g.busy[slot] = false, false }
	o.atEnd = func(s lci.Status) {
		if s.Err != nil {
			// After a rank's end the slot stays busy, since its contents are unknown.
			if !g.owner.gone && !r.gone {
				o.withdraw()
			}
			return
		}
		if kind == cq.Get && !bytes.Equal(o.buf, before) || kind == cq.Atomic && *old != binary.NativeEndian.Uint64(before) {
			r.failf("%v: fetched the wrong bytes", o)
		}
		visible("its completion")
		copy(before, after)
		g.busy[slot] = o.awaitsNotice
	}
	if kind != cq.Atomic && r.oneIn(3) {
		o.awaitsNotice = true
		o.atNotice = func() {
			visible("its notification")
			g.busy[slot] = !o.ended || o.err != nil
		}
		plain, notify := post, lci.Notify(tagNotice, binary.LittleEndian.AppendUint32(nil, uint32(o.id)))
		post = func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return plain(c, append(opts, notify)...)
		}
	}
	o.post(r.anyWay(o.device), post)
}

func (r *rank) handleNotice(m lci.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(m.Data) != 4 || m.Kind != cq.Notification {
		r.failf("rank %d: a notification came as a %v of %d bytes", r.id, m.Kind, len(m.Data))
		return
	}
	o := r.ops[int(binary.LittleEndian.Uint32(m.Data))%len(r.ops)]
	if !o.awaitsNotice || o.must != nil || o.peer != r.id || o.rank.id != m.Rank {
		r.failf("%v: a notification too many came to rank %d", o, r.id)
		return
	}
	r.note(o, "notification", 0)
	o.awaitsNotice = false
	o.atNotice()
}

// fetchAdd counts up some region's counter.
func (r *rank) fetchAdd() {
	if len(r.regions) == 0 {
		return
	}
	g, old := pick(r.rng, r.regions...), new(uint64)
	o := r.newAccess(cq.Atomic, g, 8)
	g.adds++
	o.undo = func() { g.adds-- }
	o.atEnd = func(s lci.Status) {
		if s.Err != nil {
			if !g.owner.gone && !r.gone {
				o.withdraw()
			}
			return
		}
		if g.counts[*old] || *old >= uint64(g.adds) {
			r.failf("%v: fetched %d, which is repeated or beyond the %d posted", o, *old, g.adds)
		}
		g.counts[*old] = true
	}
	team := r.devices[o.device]
	o.post(r.anyWay(o.device), func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
		return team.FetchAdd(g.handle, 0, 1, old, c, opts...)
	})
}

// checkRegion looks at a region that no operation is due on.
func (w *world) checkRegion(g *region) {
	if !g.readable() {
		return
	}
	if n := int(peek(g.mem)); n < len(g.counts) || n > g.adds {
		w.failf("rank %d: a counter is %d after %d to %d additions", g.owner.id, n, len(g.counts), g.adds)
	}
	for slot, busy := range g.busy {
		if at := 8 + slot*g.owner.slotSize(); !busy && !holds(g.mem[at:][:g.owner.slotSize()], g.want[at:][:g.owner.slotSize()]) {
			w.failf("rank %d: slot %d of a region has bytes that nothing put there", g.owner.id, slot)
		}
	}
}

// peek reads a word whose last change the race detector may not see as past.
//
//go:norace
func peek(b []byte) uint64 { return *(*uint64)(unsafe.Pointer(&b[0])) }

// holds compares memory as peek reads it.
//
//go:norace
func holds(mem, want []byte) bool {
	if !raceDetector {
		return bytes.Equal(mem, want)
	}
	for i := range mem {
		if mem[i] != want[i] {
			return false
		}
	}
	return true
}
