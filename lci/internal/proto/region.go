package proto

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/lci/internal/wire"
)

// Handle names a region to other ranks.
type Handle = wire.Handle

// A Region is memory that peers may access.
type Region struct {
	rt      *Runtime
	buf     []byte
	handle  Handle
	segment *segment.Segment // held, if buf is library memory

	mu sync.Mutex
	// users counts the accesses in flight and the lessees.
	users   int
	lessees []lessee
	pinners []*Device
	closing bool
	comp    cq.Completion

	ended atomic.Bool
	gate  await.Gate
}

// A lessee is a device of another rank that accesses a region unasked.
type lessee struct {
	rank   int32
	device int
}

// Register makes buf a region.
func (rt *Runtime) Register(buf []byte, writable bool) (*Region, error) {
	return rt.newRegion(buf, writable, segment.Hold(buf))
}

// Alloc makes a region of library memory.
func (rt *Runtime) Alloc(size int) (*Region, error) {
	if size < 0 {
		return nil, invalid("cannot allocate %d bytes", size)
	}
	s, err := segment.New(max(size, 1))
	if err != nil {
		return nil, fmt.Errorf("lci: %w", err)
	}
	return rt.newRegion(s.Mem[:size:size], true, s)
}

func (rt *Runtime) newRegion(buf []byte, writable bool, s *segment.Segment) (*Region, error) {
	properties := uint32(0)
	if writable {
		properties |= wire.Writable
	}
	if s != nil {
		properties |= wire.Shared
	}
	r := &Region{rt: rt, buf: buf, segment: s}
	r.handle = wire.NewHandle(rt.rank, properties, rt.regions.serial.Add(1), len(buf), rand.Uint64())
	if !rt.regions.add(r) {
		s.Release()
		return nil, ErrClosed
	}
	return r, nil
}

// Bytes returns the region's memory, or nil once it is deregistered.
func (r *Region) Bytes() []byte {
	if r.ended.Load() {
		return nil
	}
	return r.buf
}

// Handle returns the region's handle.
func (r *Region) Handle() Handle { return r.handle }

// hold counts a user of r, unless it is being deregistered.
func (r *Region) hold() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing {
		r.users++
	}
	return !r.closing
}

// lend makes a user of r a lessee. It reports false if that is too late.
func (r *Region) lend(to lessee) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing {
		r.lessees = append(r.lessees, to)
		r.users++
	}
	return !r.closing
}

// pinnedBy notes that d keeps a registration of r, unless that is too late.
func (r *Region) pinnedBy(d *Device) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing && !slices.Contains(r.pinners, d) {
		r.pinners = append(r.pinners, d)
	}
	return !r.closing
}

// release drops a user. The last one of a closing region ends it.
func (r *Region) release() {
	r.mu.Lock()
	r.users--
	last := r.closing && r.users == 0
	r.mu.Unlock()
	if !last {
		return
	}
	for _, d := range r.pinners {
		d.mail(func() { d.dropPins(r) })
	}
	r.segment.Release()
	r.ended.Store(true)
	if first, comp := r.rt.Device(0), r.comp; comp != nil {
		st := cq.Status{Kind: cq.Deregister, Rank: r.rt.rank, Len: len(r.buf)}
		if !first.mail(func() { first.signal(comp, &st) }) {
			go comp.Signal(st)
		}
	}
	r.rt.regions.retire(r)
	r.gate.WakeAll()
}

// PostDeregister starts to end the region, and signals comp when it has.
func (r *Region) PostDeregister(comp cq.Completion) error {
	if err := checkCompletion(comp); err != nil {
		return err
	}
	r.mu.Lock()
	again, lessees := r.closing, r.lessees
	if !again {
		r.closing, r.comp = true, comp
		r.users++
	}
	r.mu.Unlock()
	if again {
		return fmt.Errorf("%w: the region was deregistered already", ErrBadHandle)
	}
	r.rt.regions.remove(r)
	for _, d := range r.rt.all() {
		d.Bind(comp)
	}
	// Leases end through device 0, which unlike a single owner's is always driven.
	first := r.rt.Device(0)
	for _, from := range lessees {
		first.mail(func() { first.revoke(r, from) })
	}
	r.release()
	return nil
}

// Deregister ends the region and waits for that.
func (r *Region) Deregister(ctx context.Context) error {
	if err := r.PostDeregister(nil); err != nil {
		return err
	}
	return r.wait(ctx)
}

func (r *Region) wait(ctx context.Context) error {
	if r.ended.Load() {
		return nil
	}
	for _, d := range r.rt.all() {
		if !d.owned {
			r.gate.Bind(d)
		}
	}
	return r.gate.Wait(ctx, r.ended.Load)
}

// again adds a user to a region that the caller holds.
func (r *Region) again() *Region {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users++
	return r
}
