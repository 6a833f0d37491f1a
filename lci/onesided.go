package lci

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/proto"
)

// A Handle names a [Region] to other ranks. It is a plain value to copy into a
// message, and is good on every device and team of the runtime.
type Handle [32]byte

// Rank returns the world rank that owns the region.
func (h Handle) Rank() int { return (*proto.Handle)(&h).Rank() }

// Len returns the region's size in bytes.
func (h Handle) Len() int { return (*proto.Handle)(&h).Len() }

// A Region is memory that other ranks may access with its [Handle].
type Region struct{ r *proto.Region }

// Register opens buf to puts, gets and atomic operations. Regions may overlap
// and need no alignment. Sends from and into a region are also cheaper on RDMA
// hardware, which registers it only once.
func (rt *Runtime) Register(buf []byte) (*Region, error) { return region(rt.rt.Register(buf, true)) }

// RegisterReadOnly opens buf to gets alone.
func (rt *Runtime) RegisterReadOnly(buf []byte) (*Region, error) {
	return region(rt.rt.Register(buf, false))
}

// Alloc returns a region of size zeroed, page-aligned bytes that ranks on this
// host map, so that a put, get or large send on any part of it is one plain copy.
// Each takes a file descriptor: allocate large blocks and slice them.
//
// The memory is not the garbage collector's. It is freed by Deregister or by
// closing the runtime, and must not be used after that.
func (rt *Runtime) Alloc(size int) (*Region, error) { return region(rt.rt.Alloc(size)) }

func region(r *proto.Region, err error) (*Region, error) {
	if err != nil {
		return nil, err
	}
	return &Region{r}, nil
}

// Bytes returns the region's memory.
func (r *Region) Bytes() []byte { return r.r.Bytes() }

// Handle returns the value that other ranks reach the region with.
func (r *Region) Handle() Handle { return Handle(r.r.Handle()) }

// Deregister makes the region's handle stale, and waits for the accesses in
// flight. Once it has returned nil, no rank touches the memory. If ctx ends
// first, the rest happens in the background.
func (r *Region) Deregister(ctx context.Context) error { return r.r.Deregister(ctx) }

// PostDeregister is [Region.Deregister] without waiting: c, if not nil, is
// signalled at the end. The owner of a single-owner device uses it, since an
// access through that device ends only as the owner makes progress.
func (r *Region) PostDeregister(c cq.Completion) error { return r.r.PostDeregister(c) }

// Put copies data into the region of h at offset, without the target's program
// taking part. When it completes, data may be reused and is visible at the
// target. Puts are not ordered: use [Notify], the completion or [Team.Flush].
// Of those, only Flush keeps the caller's own later loads from passing the put.
func (t *Team) Put(h Handle, offset int, data []byte, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Access(cq.Put, (*proto.Handle)(&h), offset, data, c, opts)
}

// Get fills buf from the region of h at offset.
func (t *Team) Get(h Handle, offset int, buf []byte, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Access(cq.Get, (*proto.Handle)(&h), offset, buf, c, opts)
}

// FetchAdd adds delta to the 64-bit word at offset in the region of h, whose
// address must be a multiple of 8. On completion *old, unless old is nil, is
// the word's former value. FetchAdd, Swap and CompareAndSwap are atomic with
// one another, over any server, and with sync/atomic at the target.
func (t *Team) FetchAdd(h Handle, offset int, delta uint64, old *uint64, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Atomic((*proto.Handle)(&h), offset, proto.Update{Op: proto.Add, Operand: delta}, old, c, opts)
}

// Swap is like [Team.FetchAdd], but stores value.
func (t *Team) Swap(h Handle, offset int, value uint64, old *uint64, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Atomic((*proto.Handle)(&h), offset, proto.Update{Op: proto.Swap, Operand: value}, old, c, opts)
}

// CompareAndSwap is like [Team.Swap], but stores value only if the word equals
// expect, which *old then does too.
func (t *Team) CompareAndSwap(h Handle, offset int, expect, value uint64, old *uint64, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Atomic((*proto.Handle)(&h), offset, proto.Update{Op: proto.CompareAndSwap, Operand: value, Expect: expect}, old, c, opts)
}
