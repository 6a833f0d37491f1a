package proto

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

const (
	// earlyPosts is how many posts to a peer are accepted while it connects.
	earlyPosts = 64
	// A burst is a run of posts to one peer with no poll and no pause of
	// burstGap between them. Where a flush is costly, only its first goes out at once.
	burstGap = 20 * time.Microsecond
)

const postOptions = queued | blocking | alwaysSignal | withValue

// route returns the frame and class of a message that is posted on e.
func (e *Endpoint) route(kind cq.Kind) (wire.Kind, class) {
	frame, c := wire.Send, tagged
	switch kind {
	case cq.PutB:
		frame, c = wire.PutB, active
	case cq.PutMD:
		frame, c = wire.PutMD, active
	}
	if e.collective != 0 {
		c = collective
	}
	return frame, c
}

// eager sends a message in one frame if nothing stands in its way.
func (d *Device) eager(p *peer, frame wire.Kind, c class, space uint32, tag uint64, data []byte) bool {
	if !p.admits(frame, c, len(data)) || !p.conn.Send(wire.Head(frame, space), tag, data) {
		return false
	}
	p.spend(len(data))
	return true
}

// admits reports whether a message of n bytes may go to p in one frame now.
func (p *peer) admits(frame wire.Kind, c class, n int) bool {
	return p.direct>>(c&7)&1 != 0 && n <= p.eager && cost(n) <= p.credit && (frame != wire.PutMD || n <= p.surePutMD)
}

// spend accounts for an eager message of n bytes.
func (p *peer) spend(n int) {
	p.credit -= cost(n)
	p.Sent++
	p.SentBytes += uint64(n)
}

// canWait leaves the flush for p to the next poll, if p hardly needs it and
// the background goroutine does not sleep through it.
func (d *Device) canWait(p *peer) bool {
	if !p.caps.Prompt || d.asleep {
		return false
	}
	d.dirty = true
	return true
}

// dispatchTo flushes what was just staged for p, unless it is part of a burst
// that the next poll can flush with more. It unlocks.
func (d *Device) dispatchTo(p *peer, now bool) {
	if p.caps.Gather && !now && d.gathering(p) {
		d.dirty = true
		d.rouse()
	} else if p.server.Flush() {
		d.rouse()
	}
	d.unlock()
}

func (d *Device) gathering(p *peer) bool {
	if p.burstPoll != d.polls {
		p.burstPoll = d.polls
		return false
	}
	last := p.burstAt
	p.burstAt = await.Now()
	return p.burstAt-last <= burstGap
}

// Send is the blocking send.
func (e *Endpoint) Send(ctx context.Context, dst int, tag uint64, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	rank, space := e.target(dst)
	if rank < 0 || tag == AnyTag {
		return e.badTarget(dst)
	}
	d := e.Device
	frame, c := e.route(cq.Send)
	d.lock()
	p := d.known(rank)
	if p != nil && d.eager(p, frame, c, space, tag, data) {
		d.dispatchTo(p, c == collective || !d.attended())
		return nil
	}
	o := e.message(d.peer(rank), cq.Send, space, dst, tag, data)
	_, err := d.post(o, nil, blocking, options{Blocking(ctx)})
	return err
}

// Post posts a send or a PutMD.
func (e *Endpoint) Post(kind cq.Kind, dst int, tag uint64, data []byte, comp cq.Completion, opts []Option) (Result, error) {
	var f flags
	if len(opts) > 0 {
		var err error
		if f, err = options(opts).check(postOptions); err != nil {
			return 0, err
		}
	}
	rank, space := e.target(dst)
	if rank < 0 || tag == AnyTag {
		return 0, e.badTarget(dst)
	}
	d := e.Device
	frame, c := e.route(kind)
	d.lock()
	p := d.known(rank)
	if p != nil && (f&alwaysSignal == 0 || d.isBound(comp)) && p.admits(frame, c, len(data)) && p.conn.Send(wire.Head(frame, space), tag, data) {
		if p.spend(len(data)); f&alwaysSignal != 0 {
			return d.signalSent(p, comp, &cq.Status{Kind: kind, Rank: dst, Tag: tag, Len: len(data), Data: data, Value: options(opts).value()})
		}
		if f&blocking == 0 && d.canWait(p) {
			d.unlock()
		} else {
			d.dispatchTo(p, c == collective || f&blocking != 0 && !d.attended())
		}
		return Done, nil
	}
	return d.post(e.message(d.peer(rank), kind, space, dst, tag, data), comp, f, opts)
}

// signalSent ends the post of an eager message with a signal, and unlocks.
func (d *Device) signalSent(p *peer, comp cq.Completion, st *cq.Status) (Result, error) {
	if d.signal(comp, st); d.due() && d.attended() {
		d.rouse() // the signal may be behind a function that does not return
		d.staff()
	}
	if d.canWait(p) {
		d.unlock()
	} else {
		d.dispatchTo(p, false)
	}
	return Posted, nil
}

// PutB posts the contents of a packet.
func (e *Endpoint) PutB(dst int, tag uint64, packet pool.Packet, comp cq.Completion, opts []Option) (Result, error) {
	var f flags
	if len(opts) > 0 {
		var err error
		if f, err = options(opts).check(postOptions); err != nil {
			return 0, err
		}
	}
	d := e.Device
	rank, space := e.target(dst)
	data := packet.Bytes()
	d.lock()
	if rank >= 0 && tag != AnyTag && data != nil && (comp == nil || f&blocking == 0 && d.isBound(comp)) {
		if p := d.known(rank); p != nil && p.admits(wire.PutB, active, len(data)) && p.conn.Send(wire.Head(wire.PutB, space), tag, data) {
			if p.spend(len(data)); comp != nil {
				return d.signalSent(p, comp, &cq.Status{Kind: cq.PutB, Rank: dst, Tag: tag, Len: len(data), Data: data, Packet: packet.Move(), Value: options(opts).value()})
			}
			if f&blocking == 0 && d.canWait(p) {
				d.unlock()
			} else {
				d.dispatchTo(p, f&blocking != 0 && !d.attended())
			}
			return Done, packet.Release()
		}
	}
	return e.putB(dst, tag, packet, comp, f, opts)
}

// putB posts a packet as an op. It unlocks, unless f has batched.
func (e *Endpoint) putB(dst int, tag uint64, packet pool.Packet, comp cq.Completion, f flags, opts options) (Result, error) {
	d := e.Device
	rank, space := e.target(dst)
	if rank < 0 || tag == AnyTag {
		return 0, d.refuse(f, e.badTarget(dst))
	}
	data := packet.Bytes()
	if data == nil {
		return 0, d.refuse(f, fmt.Errorf("%w: %w", ErrInvalid, pool.ErrNotOwned))
	}
	o := e.message(d.peer(rank), cq.PutB, space, dst, tag, data)
	o.st.Packet = packet // the caller's until it is accepted
	if f&blocking == 0 {
		return d.post(o, comp, f|alwaysSignal, opts)
	}
	result, err := d.post(o, comp, f, opts)
	if err == nil {
		_ = packet.Release() // stale, if a handler's post was queued
	}
	return result, err
}

// refuse unlocks as post would, and returns err.
func (d *Device) refuse(f flags, err error) error {
	if f&batched == 0 {
		d.unlock()
	}
	return err
}

func (e *Endpoint) message(p *peer, kind cq.Kind, space uint32, dst int, tag uint64, data []byte) *op {
	frame, c := e.route(kind)
	o := e.Device.newOp(p, frame, c)
	o.space, o.tag, o.buf = space, tag, data
	o.st.Kind, o.st.Rank, o.st.Tag, o.st.Len, o.st.Data = kind, dst, tag, len(data), data
	return o
}

// post takes a fresh op of the user's through any of the three ways to post.
// It unlocks, unless f has batched.
func (d *Device) post(o *op, comp cq.Completion, f flags, opts options) (result Result, err error) {
	p := o.peer
	now := o.class == collective || f&blocking != 0
	if f&blocking != 0 {
		comp = nil
	}
	o.comp, o.st.Value = comp, opts.value()
	// A handler that waited for another rank's handlers to catch up could be
	// what those wait for.
	detach := f&blocking != 0 && o.class == active && d.rt.inHandler()
	if detach {
		o.private()
		f = f&^blocking | queued
	}
	result, err = d.accept(o, f)
	if result == Posted && detach {
		result = Done
	} else if result == Posted && f&blocking != 0 {
		return d.awaitOp(opts.context(), o)
	}
	switch {
	case f&batched != 0:
	case result == Retry:
		nudge := d.fruitless()
		if d.leave(); nudge {
			await.Nudge()
		}
	case p.caps.Gather && !now && d.gathering(p):
		d.release()
	default:
		d.leave()
	}
	return result, err
}

// accept starts o or queues it. Unless the result is Posted, o is gone.
func (d *Device) accept(o *op, f flags) (Result, error) {
	p := o.peer
	if d.hasMail.Load() {
		d.readMail()
	}
	err := checkCompletion(o.comp)
	if err == nil {
		err = d.refusal(p)
	}
	step := blocked
	if err == nil {
		step = d.try(o)
	}
	if err == nil && step == blocked && f&(queued|blocking) == 0 && (p.conn != nil || p.Backlog >= earlyPosts) {
		// A caller that only retries must still hear of room, or of a death.
		d.pollForCaller()
		if err = d.refusal(p); err == nil {
			if step = d.try(o); step == blocked {
				p.Retries++
				d.drop(o)
				return Retry, nil
			}
		}
	}
	if err != nil {
		d.drop(o)
		return 0, err
	}
	d.idlePolls = 0
	if f&blocking == 0 { // a caller that waits keeps its packet, in case of failure
		if o.st.Packet = o.st.Packet.Move(); o.comp == nil {
			o.packet, o.st.Packet = o.st.Packet, pool.Packet{}
		}
	}
	if step == sent && !o.notify && (o.comp == nil || f&alwaysSignal == 0) {
		p.countOp(o)
		d.drop(o)
		return Done, nil
	}
	d.bind(o.comp)
	d.posted++
	d.open++
	o.seq = d.posted
	if f&blocking != 0 {
		d.block(&o.call)
	}
	d.proceed(o, step)
	return Posted, nil
}

// drop frees an op that nobody is told of.
func (d *Device) drop(o *op) {
	d.discard(o)
	d.freeOp(o)
}

// awaitOp waits for a blocking post, and unlocks.
func (d *Device) awaitOp(ctx context.Context, o *op) (Result, error) {
	d.leave()
	d.sleepOn(ctx, &o.call, func(cause error) { d.cancel(o, cause) })
	err := o.st.Err
	d.freeOp(o)
	d.unlock()
	if err != nil {
		return 0, err
	}
	return Done, nil
}

// cancel withdraws o if it is still here, or asks its peer to.
func (d *Device) cancel(o *op, cause error) {
	switch {
	case o.kind == wire.Notify: // the access has happened
	case o.state == backlogged:
		d.finish(o, cause)
	case o.state == offered && o.class != access:
		o.cancelled = cause
		d.control(o.peer, wire.Head(wire.Cancel, 0), o.id, nil)
	}
}

// private gives a fresh active message its own copy of the caller's data.
func (o *op) private() {
	if o.kind != wire.PutB {
		o.buf = bytes.Clone(o.buf)
	}
	for i, part := range o.parts {
		o.parts[i] = bytes.Clone(part)
	}
}
