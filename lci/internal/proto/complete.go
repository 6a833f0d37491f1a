package proto

import (
	"context"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
)

// A call is how an operation reports to its caller: through a completion
// object, or to a goroutine that waits for it.
type call struct {
	st   cq.Status
	comp cq.Completion
	// waiter is set while a goroutine waits; that goroutine frees the operation.
	waiter *waiter
}

// A waiter is a goroutine in a blocking call.
type waiter struct {
	state atomic.Uint32
	wake  await.Signal
	next  *waiter
}

// The states of a waiter.
const (
	waiting = iota
	parked
	over
)

func (w *waiter) over() bool { return w.state.Load() == over }

// block makes c report to the calling goroutine, which then calls sleepOn.
func (d *Device) block(c *call) {
	w := d.freeWaiters
	if w != nil {
		d.freeWaiters = w.next
	} else {
		w = &waiter{wake: await.NewSignal()}
	}
	c.waiter = w
	d.blocked++
}

// sleepOn waits for c without the lock, and returns with it. If ctx ends, it
// calls cancel under the lock and waits on.
func (d *Device) sleepOn(ctx context.Context, c *call, cancel func(error)) {
	w := c.waiter
	if !w.over() {
		if await.Turn(); !w.over() {
			d.outwait(ctx, w)
		}
	}
	d.lock()
	if !w.over() {
		cancel(ctx.Err())
		d.leave()
		d.outwait(context.Background(), w)
		d.lock()
	}
	w.state.Store(waiting)
	c.waiter, w.next, d.freeWaiters = nil, d.freeWaiters, w
	if d.blocked--; d.relieved && d.blocked <= d.parked.Load() {
		d.recall()
	}
}

// outwait returns when w is over or ctx has ended. It is called without the lock.
func (d *Device) outwait(ctx context.Context, w *waiter) {
	if d.exclusive {
		_ = d.waitAsOwner(ctx, w.over) // the caller asks ctx
		return
	}
	for !w.over() && !await.Spin(ctx, d.activity.Drivers(), w.over) && ctx.Err() == nil {
		if !await.Lockstep.Load() && w.state.CompareAndSwap(waiting, parked) {
			d.Parked(+1)
			if !w.wake.Wait(ctx.Done()) && !w.state.CompareAndSwap(parked, waiting) {
				w.wake.Wait(nil)
			}
			d.Parked(-1)
		}
	}
}

// report tells the caller c.st. It returns false if a waiter will free c.
func (d *Device) report(c *call) (free bool) {
	if w := c.waiter; w != nil {
		if w.state.Swap(over) == parked {
			w.wake.Wake()
		}
		return false
	}
	if c.comp != nil {
		d.signal(c.comp, &c.st)
	}
	return true
}

// signal signals the objects of package cq at once, since they neither block
// nor call back, and leaves any other to dispatch.
func (d *Device) signal(c cq.Completion, st *cq.Status) {
	switch c := c.(type) {
	case *cq.Queue:
		if *d.nextStatus(c) = *st; !d.batching {
			d.signalBatch()
		}
	case *cq.Counter:
		c.Signal(*st)
	case *cq.Sync:
		c.Signal(*st)
	case *cq.Chan:
		c.Signal(*st)
		if d.woke = true; d.channelled.Load() > 0 { // bind has not seen a collective
			d.channelled.Add(-1)
		}
	default:
		d.signals.push(deferredSignal{c, *st})
	}
}

// A batch gathers the signals that the frames of one poll give to a queue or a
// counter, so that each is locked once.
type batch struct {
	batching bool
	queue    *cq.Queue
	statuses []cq.Status
	counter  *cq.Counter
	count    uint64
}

// nextStatus returns the zero status to fill in for q.
func (d *Device) nextStatus(q *cq.Queue) *cq.Status {
	if q != d.queue || len(d.statuses) == cap(d.statuses) {
		d.signalBatch()
		if d.queue = q; d.statuses == nil {
			d.statuses = make([]cq.Status, 0, 32)
		}
	}
	d.statuses = d.statuses[:len(d.statuses)+1]
	return &d.statuses[len(d.statuses)-1]
}

func (d *Device) signalBatch() {
	if len(d.statuses) > 0 {
		d.queue.SignalBatch(d.statuses)
		clear(d.statuses)
		d.statuses = d.statuses[:0]
	}
	if d.count > 0 {
		d.counter.Add(d.count)
		d.count = 0
	}
}

// Signal signals c as the device does for its own operations. It takes the lock.
func (d *Device) Signal(c cq.Completion, st cq.Status) {
	d.lock()
	d.signal(c, &st)
	if d.closed {
		d.dispatch(unlimited)
	}
	d.release()
}

// isBound reports whether c is the queue or counter that bind saw last.
func (d *Device) isBound(c cq.Completion) bool {
	if counter, ok := c.(*cq.Counter); ok {
		return counter == d.boundCounter
	}
	queue, ok := c.(*cq.Queue)
	return ok && queue == d.boundQueue
}

// bind makes those who wait for c drive the device.
func (d *Device) bind(c cq.Completion) {
	if d.isBound(c) {
		return
	}
	switch c := c.(type) {
	case *cq.Counter:
		d.boundCounter = c
	case *cq.Queue:
		d.boundQueue = c
	case *cq.Chan:
		if d.channelled.Add(1) == 1 {
			d.kick()
		}
	}
	d.Bind(c)
}

// Bind is bind for callers without the lock.
func (d *Device) Bind(c cq.Completion) {
	if h, ok := c.(await.Hooked); ok && !d.owned {
		await.Of(h).Bind(d)
	}
}

// checkCompletion refuses a nil pointer or function in place of a completion
// object, which would otherwise panic on whichever goroutine drove progress.
func checkCompletion(c cq.Completion) error {
	bad := false
	switch c := c.(type) {
	case *cq.Queue:
		bad = c == nil
	case *cq.Counter:
		bad = c == nil
	case *cq.Sync:
		bad = c == nil
	case *cq.Chan:
		bad = c == nil
	case cq.Func:
		bad = c == nil
	}
	if bad {
		return invalid("the completion object is a nil %T", c)
	}
	return nil
}
