package proto

import (
	"context"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
)

// A receive is a posted receive or probe. Its buffer is st.Data.
type receive struct {
	node match.Node[receive]
	call
	group *Group
	grow  bool
	// generation makes the Requests of earlier uses stale.
	generation uint64
	device     *Device
	next       *receive
}

// A Request names a posted receive.
type Request struct {
	r          *receive
	generation uint64
}

// Cancel withdraws the receive if it has not been matched.
func (q Request) Cancel() bool { return q.Fail(context.Canceled) }

// Fail ends the receive with err if it has not been matched.
func (q Request) Fail(err error) bool {
	if q.r == nil {
		return false
	}
	d := q.r.device
	d.lock()
	ok := q.r.generation == q.generation && q.r.node.Linked()
	if ok {
		d.withdraw(q.r, err)
	}
	d.release()
	return ok
}

// source returns the key of a receive, and its peer unless it is from any rank.
func (e *Endpoint) source(src int, tag uint64) (key match.Key, p *peer, err error) {
	d := e.Device
	if d.closing {
		return key, nil, ErrClosed
	}
	key = match.Key{Tag: tag, Space: e.space(), Rank: AnyRank}
	if src == AnyRank && !e.Group.freed.Load() {
		return key, nil, nil
	}
	if key.Rank, _ = e.target(src); key.Rank < 0 {
		return key, nil, e.badTarget(src)
	}
	return key, d.peer(key.Rank), nil // connecting tells us of its death
}

// newReceive returns a receive and the message that it matches now, if any.
func (e *Endpoint) newReceive(kind cq.Kind, src int, tag uint64, buf []byte, f flags) (r *receive, a *arrival, err error) {
	d := e.Device
	key, p, err := e.source(src, tag)
	if err != nil {
		return nil, nil, err
	}
	if !d.unexpected.Empty() {
		a = d.unexpected.First(key)
	}
	if a == nil && p != nil && p.gone != nil {
		return nil, nil, p.gone
	}
	if r = d.freeReceives; r != nil {
		d.freeReceives = r.next
	} else {
		r = &receive{device: d}
		r.node.Item = r
	}
	r.node.Key, r.group, r.grow = key, e.Group, f&grow != 0
	r.st.Kind, r.st.Rank, r.st.Tag, r.st.Data = kind, src, tag, buf
	return r, a, nil
}

func (d *Device) freeReceive(r *receive) {
	r.generation++
	r.comp, r.st.Data, r.st.Err, r.st.Value = nil, nil, nil, nil
	r.next, d.freeReceives = d.freeReceives, r
}

// PostRecv posts a receive.
func (e *Endpoint) PostRecv(src int, tag uint64, buf []byte, comp cq.Completion, opts []Option) (Request, error) {
	var f flags
	var value any
	if len(opts) > 0 {
		var err error
		if f, err = options(opts).check(queued | alwaysSignal | withValue | grow); err != nil {
			return Request{}, err
		}
		value = options(opts).value()
	}
	d := e.Device
	d.lock()
	q, err := e.postRecv(src, tag, buf, comp, f, value)
	if q.r == nil || q.r.node.Linked() {
		d.unlock()
	} else {
		d.leave()
	}
	return q, err
}

func (e *Endpoint) postRecv(src int, tag uint64, buf []byte, comp cq.Completion, f flags, value any) (Request, error) {
	if comp == nil {
		return Request{}, invalid("a posted receive needs a completion object")
	}
	if err := checkCompletion(comp); err != nil {
		return Request{}, err
	}
	r, a, err := e.newReceive(cq.Recv, src, tag, buf, f)
	if err != nil {
		return Request{}, err
	}
	d := e.Device
	r.comp, r.st.Value = comp, value
	d.bind(comp)
	q := Request{r, r.generation}
	if a == nil {
		d.receives.Push(&r.node)
	} else {
		d.take(r, a)
	}
	return q, nil
}

// Recv is the blocking receive or probe.
func (e *Endpoint) Recv(ctx context.Context, kind cq.Kind, src int, tag uint64, buf []byte, opts []Option, st *cq.Status) error {
	f, err := options(opts).check(withValue | grow)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		st.Err = err
		return err
	}
	d := e.Device
	d.lock()
	r, a, err := e.newReceive(kind, src, tag, buf, f)
	if err != nil {
		d.unlock()
		st.Err = err
		return err
	}
	r.st.Value = options(opts).value()
	d.block(&r.call)
	if a == nil {
		d.receives.Push(&r.node)
		d.unlock()
	} else {
		d.take(r, a)
		d.leave()
	}
	d.sleepOn(ctx, &r.call, func(cause error) {
		if r.node.Linked() {
			d.withdraw(r, cause)
		}
	})
	*st = r.st
	d.freeReceive(r)
	d.unlock()
	return st.Err
}

// TryProbe describes the message that a receive would match now.
func (e *Endpoint) TryProbe(src int, tag uint64) (st cq.Status, ok bool, err error) {
	d := e.Device
	d.lock()
	worked := d.pollForCaller()
	key, p, err := e.source(src, tag)
	if err == nil {
		if a := d.unexpected.First(key); a != nil {
			st, ok = cq.Status{Kind: cq.Probe, Rank: e.Group.rankOf(a.peer.rank), Tag: a.entry.Key.Tag, Len: a.size}, true
		} else if p != nil && p.gone != nil {
			err = p.gone
		}
	}
	d.leaveAfter(worked || ok)
	return st, ok, err
}

// withdraw ends a receive that has not been matched.
func (d *Device) withdraw(r *receive, err error) {
	d.receives.Remove(&r.node)
	r.st.Len, r.st.Data, r.st.Err = 0, r.st.Data[:0], err
	d.endReceive(r)
}

func (d *Device) endReceive(r *receive) {
	if d.report(&r.call) {
		d.freeReceive(r)
	}
}

// match returns the receive that takes a message, after ending the probes that
// were posted before it.
func (d *Device) match(key match.Key, size int) *receive {
	for {
		r := d.receives.Take(key)
		if r == nil {
			return nil
		}
		if d.fit(r, key, size); r.st.Kind == cq.Recv {
			return r
		}
		d.endReceive(r)
	}
}

// fit describes a message in r's status, whose Data becomes the place for it.
func (d *Device) fit(r *receive, key match.Key, size int) {
	st := &r.st
	if st.Tag, st.Len = key.Tag, size; st.Rank == AnyRank {
		st.Rank = r.group.rankOf(key.Rank)
	}
	if size <= len(st.Data) {
		st.Data = st.Data[:size]
	} else if st.Kind == cq.Recv {
		d.overflow(r)
	}
}

func (d *Device) overflow(r *receive) {
	st := &r.st
	switch limit := d.rt.cfg.MaxPutMD; {
	case !r.grow:
		st.Err = fmt.Errorf("%w: %d bytes for a message of %d from rank %d with tag %d", ErrTruncated, len(st.Data), st.Len, st.Rank, st.Tag)
	case int64(st.Len) > limit:
		st.Err = fmt.Errorf("%w: a message of %d bytes from rank %d is past MaxPutMD (LCI_MAX_PUTMD), %d", ErrTruncated, st.Len, st.Rank, limit)
	default:
		st.Data = make([]byte, st.Len)
	}
}

func (p *peer) received(n int) {
	p.Received++
	p.ReceivedBytes += uint64(n)
}

func (d *Device) onSend(p *peer, key match.Key, payload []byte) {
	p.received(len(payload))
	if r := d.match(key, len(payload)); r != nil {
		copy(r.st.Data, payload)
		d.endReceive(r)
	} else if !d.closing && d.rt.group(key.Space) != nil {
		a := d.newArrival(p, cq.Recv, key, len(payload))
		d.store(a, payload)
		d.unexpected.Push(&a.entry)
		p.Unmatched++
	}
	d.charge(p, cost(len(payload)))
}

func (d *Device) onSendOffer(p *peer, key match.Key, offer *wire.Offer) {
	if r := d.match(key, offer.Size); r != nil {
		d.pullInto(r, p, offer.ID, &offer.Bulk)
	} else if d.rt.group(key.Space) == nil {
		d.answer(p, offer.ID, wire.TeamFreed, nil)
	} else {
		a := d.newArrival(p, cq.Recv, key, offer.Size)
		a.remember(offer)
		d.unexpected.Push(&a.entry)
		p.Unmatched++
	}
}

// take gives r a message that was waiting.
func (d *Device) take(r *receive, a *arrival) {
	if d.fit(r, a.entry.Key, a.size); r.st.Kind == cq.Probe {
		d.endReceive(r)
		return
	}
	d.unexpected.Remove(&a.entry)
	a.peer.Unmatched--
	if a.offer {
		d.pullInto(r, a.peer, a.id, a.forget())
	} else {
		copy(r.st.Data, a.data)
		_ = a.packet.Release() // the arrival owned it
		d.endReceive(r)
	}
	d.freeArrival(a)
}

func (d *Device) pullInto(r *receive, p *peer, id uint64, from *wire.Bulk) {
	o := d.newPull(p, id, from, r.st.Data, (*Device).receivePulled)
	o.receive = r
	d.startPull(o)
}

func (d *Device) receivePulled(o *op, err error) {
	r := o.receive
	if err != nil {
		r.st.Data, r.st.Err = r.st.Data[:0], err
	} else {
		o.peer.received(r.st.Len)
	}
	d.endReceive(r)
}
