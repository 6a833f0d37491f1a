package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
)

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
		s := d.freeSignals
		if s == nil {
			s = new(deferredSignal)
		}
		d.freeSignals, s.comp, s.st = s.next, c, *st
		d.signals.push(s)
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

// isBound reports whether c is valid, and bind would do nothing new for it.
func (d *Device) isBound(c cq.Completion) bool {
	if counter, ok := c.(*cq.Counter); ok {
		return counter == d.boundCounter
	}
	return d.isBoundOther(c)
}

func (d *Device) isBoundOther(c cq.Completion) bool {
	switch c := c.(type) {
	case *cq.Queue:
		return c == d.boundQueue
	case *cq.Sync:
		return c == d.boundSync
	case cq.Func:
		return c != nil
	}
	return false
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
	case *cq.Sync:
		d.boundSync = c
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
