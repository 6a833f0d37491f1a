package proto

import (
	"context"
	"errors"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

// A class is a stream of operations to a peer that keeps its order, and waits
// for room apart from the others.
type class uint8

const (
	tagged class = iota
	active
	collective
	access
	// answers finish what has been started, so they pass while closing.
	answers
	classes
)

// MaxOffers is the number of unfinished offers of one class to one peer, past
// which further posts of that class wait.
const MaxOffers = 1 << 14

type opState uint8

const (
	ended opState = iota // or free
	fresh
	backlogged // in a queue of its peer
	offered    // waits for Finish or Reply
	moving     // its transfers or Data frames are under way
	draining   // finished, but for its children
)

// An op is anything that a device has under way with a peer, other than a
// posted receive: a post, an answer to the peer, or the pull of a payload.
type op struct {
	id uint64 // generation and slot; frames name the op by it
	call
	peer       *peer
	list       *opList
	prev, next *op
	state      opState
	class      class
	kind       wire.Kind // zero for pulls and pieces
	space      uint32
	tag, arg   uint64
	buf        []byte
	// seq orders the user's posts for Flush. It is zero in other ops.
	seq       uint64
	cancelled error

	// then, unless it is nil, takes the outcome of an op of the protocol's own.
	then func(d *Device, o *op, err error)
	// parent does not end before its children.
	parent   *op
	children int

	bulk
	handle Handle
	old    *uint64
	// extra is the notification or the operands; notify says that the former is
	// still to be raised, and carried that it went in the offer.
	extra           []byte
	notify, carried bool
	// unleased says that a direct access has failed, so the target must help.
	unleased bool
	packet   pool.Packet // released at the end
	parts    [][]byte
	region   *Region // held
	lease    *lease  // held
	receive  *receive
	arrival  *arrival
}

// ops is a device's table of operations.
type ops struct {
	slots       []*op
	freeOps     *op
	freeWaiters *waiter
	// posted numbers the user's posts, and open counts those not yet ended.
	posted  uint64
	open    int
	flushes opList
	backlog int
	// unreported is the first failure that had nobody to tell, and lost the
	// first that Close has to report.
	unreported, lost error
}

func (d *Device) newOp(p *peer, kind wire.Kind, c class) *op {
	o := d.freeOps
	if o != nil {
		d.freeOps, o.next = o.next, nil
	} else {
		o = &op{id: uint64(len(d.slots))}
		d.slots = append(d.slots, o)
	}
	o.peer, o.kind, o.class, o.state = p, kind, c, fresh
	if p != nil {
		p.active++
	}
	return o
}

// freeOp recycles an op that has ended, under a new ID.
func (d *Device) freeOp(o *op) {
	id, key, extra := o.id+1<<32, o.source.Key[:0], o.extra[:0]
	*o = op{}
	o.id, o.source.Key, o.extra, o.next = id, key, extra, d.freeOps
	d.freeOps = o
}

// find returns p's op with an ID, or nil.
func (d *Device) find(p *peer, id uint64) *op {
	if slot := int(uint32(id)); slot < len(d.slots) {
		if o := d.slots[slot]; o.id == id && o.peer == p && o.state != ended {
			return o
		}
	}
	return nil
}

// leaveState undoes the accounting of o's state.
func (d *Device) leaveState(o *op) {
	p := o.peer
	if o.list != nil {
		o.list.remove(o)
	}
	switch o.state {
	case backlogged:
		if o.seq != 0 {
			p.Backlog--
			d.backlog--
		}
		d.review(p)
	case offered:
		p.offers[o.class]--
	}
	o.state = fresh
}

// finish ends o once its children have ended.
func (d *Device) finish(o *op, err error) {
	d.leaveState(o)
	if o.st.Err == nil {
		o.st.Err = err
	}
	if o.children > 0 {
		o.state = draining
		return
	}
	if o.st.Err == nil && o.seq != 0 {
		o.peer.countOp(o)
		if o.notify {
			d.raise(o)
			return
		}
	}
	d.end(o)
}

// abort ends o at once, because its peer or its device is gone.
func (d *Device) abort(o *op, err error) {
	o.children = 0
	d.finish(o, err)
}

// discard undoes newOp and what has been attached since.
func (d *Device) discard(o *op) {
	d.unregister(o)
	if o.region != nil {
		o.region.release()
	}
	if o.lease != nil {
		o.lease.leave()
	}
	_ = o.packet.Release() // most have none
	o.state = ended
	if o.peer.active--; d.leaving && o.peer.active == 0 {
		d.stall(o.peer)
	}
}

func (d *Device) end(o *op) {
	err, parent, parentID := o.st.Err, o.parent, uint64(0)
	if parent != nil {
		parentID = parent.id
	}
	d.discard(o)
	if o.then != nil {
		o.then(d, o, err)
	}
	if o.seq != 0 {
		d.settleFlushes(o)
	}
	if d.report(&o.call) {
		d.freeOp(o)
	}
	if parent != nil && parent.id == parentID && parent.state != ended {
		if parent.children--; parent.state == draining {
			d.finish(parent, err)
		}
	}
}

// adopt makes o a child of parent.
func (parent *op) adopt(o *op) {
	o.parent = parent
	parent.children++
}

// settleFlushes takes note that one of the user's posts has ended.
func (d *Device) settleFlushes(o *op) {
	d.open--
	if err := o.st.Err; err != nil && o.comp == nil && o.waiter == nil {
		if d.unreported == nil {
			d.unreported = err
		}
		if d.lost == nil && !errors.Is(err, ErrPeerClosed) {
			d.lost = err
		}
	}
	for f := d.flushes.first; f != nil; {
		next := f.next
		if o.seq <= f.arg {
			if f.children--; f.children == 0 {
				d.flushes.remove(f)
				d.report(&f.call)
			}
		}
		f = next
	}
}

// Flush waits for the posts that came before it. It takes the lock.
func (d *Device) Flush(ctx context.Context) error {
	fastmem.Fence() // for puts on mapped memory
	d.lock()
	if d.closing {
		d.unlock()
		return ErrClosed
	}
	var err error
	if d.open > 0 {
		f := d.newOp(nil, 0, 0)
		f.arg, f.children = d.posted, d.open
		d.block(&f.call)
		d.flushes.push(f)
		d.leave()
		d.sleepOn(ctx, &f.call, func(cause error) {
			err = cause
			d.flushes.remove(f)
			d.report(&f.call)
		})
		d.freeOp(f)
	}
	if err == nil {
		err, d.unreported, d.lost = d.unreported, nil, nil
	}
	if d.dirty {
		d.leave()
	} else {
		d.unlock()
	}
	return err
}

// Backlog returns the number of posts that wait for room. It takes the lock.
func (d *Device) Backlog() int {
	d.lock()
	defer d.unlock()
	return d.backlog
}

// countOp adds to c what an op of the user's has just done with success.
func (c *Counters) countOp(o *op) {
	if o.kind != wire.Notify {
		c.count(o.st.Kind, o.st.Len)
	}
	if o.kind == wire.Notify || o.carried {
		c.count(cq.Notification, len(o.extra))
	}
}

func (c *Counters) count(kind cq.Kind, n int) {
	switch kind {
	case cq.Put:
		c.Puts, c.PutBytes = c.Puts+1, c.PutBytes+uint64(n)
	case cq.Get:
		c.Gets, c.GetBytes = c.Gets+1, c.GetBytes+uint64(n)
	case cq.Atomic:
		c.Atomics++
	default:
		c.Sent, c.SentBytes = c.Sent+1, c.SentBytes+uint64(n)
	}
}
