package proto

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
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
func (q Request) Cancel() bool {
	if q.r == nil {
		return false
	}
	d := q.r.device
	d.lock()
	ok := q.r.generation == q.generation && q.r.node.Linked()
	if ok {
		d.withdraw(q.r, context.Canceled)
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
	r.fill(e.Group, kind, key, src, buf, f)
	return r, a, nil
}

func (r *receive) fill(g *Group, kind cq.Kind, key match.Key, src int, buf []byte, f flags) {
	r.node.Key, r.group, r.grow = key, g, f&grow != 0
	r.st.Kind, r.st.Rank, r.st.Data = kind, src, buf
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
	rank, _ := e.target(src) // under the lock, or the team could be purged in between
	// The usual receive is exact, from an open peer, and has no message yet.
	if r := d.freeReceives; rank >= 0 && tag != AnyTag && r != nil && d.isBound(comp) && d.receives.NoWildcards() {
		key := match.Key{Tag: tag, Space: e.space(), Rank: rank}
		if p := d.known(rank); p != nil && p.direct != 0 && (d.unexpected.Empty() || d.unexpected.First(key) == nil) {
			d.freeReceives = r.next
			r.fill(e.Group, cq.Recv, key, src, buf, f)
			if r.comp = comp; value != nil {
				r.st.Value = value
			}
			d.receives.Exact.Push(&r.node)
			q := Request{r, r.generation}
			d.unlock()
			return q, nil
		}
	}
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
	var f flags
	err := ctx.Err()
	if len(opts) > 0 && err == nil {
		f, err = options(opts).check(withValue | grow)
		st.Value = options(opts).value()
	}
	if err != nil {
		st.Err = err
		return err
	}
	d := e.Device
	d.lock()
	if kind == cq.Recv && e.catch(src, tag, buf, st) {
		return nil
	}
	r, a, err := e.newReceive(kind, src, tag, buf, f)
	if err != nil {
		d.release()
		st.Err = err
		return err
	}
	r.st.Value = st.Value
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
	r.st.Tag, r.st.Len, r.st.Data, r.st.Err = r.node.Key.Tag, 0, r.st.Data[:0], err
	d.endReceive(r)
}

func (d *Device) endReceive(r *receive) {
	if d.report(&r.call) {
		d.freeReceive(r)
	}
}

// catch is the start of a blocking receive. If nothing else is going on, it polls
// before the receive is posted, and takes the next frame if that is its message:
// the reply to a request then skips matching and completion altogether. It
// unlocks if it succeeds.
func (e *Endpoint) catch(src int, tag uint64, buf []byte, st *cq.Status) bool {
	return !await.Crowded() && e.snatch(src, tag, buf, st, true)
}

// snatch is catch, which lets the servers linger only if patient.
func (e *Endpoint) snatch(src int, tag uint64, buf []byte, st *cq.Status, patient bool) bool {
	d := e.Device
	want := match.Key{Tag: tag, Space: e.space(), Rank: AnyRank}
	if src != AnyRank {
		if want.Rank, _ = e.target(src); want.Rank < 0 {
			return false
		}
	}
	if d.closing || e.Group.freed.Load() || d.claimed.Load() || d.awaited() || d.hasMail.Load() || len(d.stalled) > 0 || d.due() ||
		!d.unexpected.Empty() && d.unexpected.First(want) != nil {
		return false
	}
	ev := &d.events
	d.takeOver()
	ev.Waiting = patient
	d.pollServers()
	ev.Waiting = false
	if len(ev.Frames) == 0 {
		d.digest(0)
		return false
	}
	f := &ev.Frames[0]
	kind, space := wire.Split(f.Head)
	key := match.Key{Tag: f.Tag, Space: space, Rank: f.Peer}
	var p *peer
	if kind == wire.Send && want.Matches(key) && len(f.Body) <= len(buf) && uint32(f.Peer) < uint32(d.rt.size) {
		p = d.known(f.Peer)
	}
	if p == nil || p.broken || p.gone != nil || (!d.receives.Exact.Empty() || !d.receives.NoWildcards()) && d.receives.First(key) != nil {
		d.digest(0)
		return false
	}
	n := copy(buf, f.Body)
	if src == AnyRank {
		src = e.Group.rankOf(f.Peer)
	}
	st.Kind, st.Rank, st.Tag, st.Len, st.Data = cq.Recv, src, f.Tag, n, buf[:n]
	if d.arrived(p, 1, n); len(ev.Frames)+len(ev.Done)+len(ev.Down)+len(d.retries) == 1 && !d.dirty && !d.retryAll.Load() {
		ev.Frames = ev.Frames[:0]
		d.unlock()
	} else {
		d.digest(1)
		d.release()
	}
	return true
}
