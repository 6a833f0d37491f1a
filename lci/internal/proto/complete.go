package proto

import (
	"context"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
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
	state atomic.Uint64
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
	fastmem.Publish(&w.state, waiting)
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
