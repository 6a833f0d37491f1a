package proto

import (
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

// match returns the receive that takes a message, after ending the probes that
// were posted before it.
func (d *Device) match(key match.Key, size int) (r *receive) {
	for r = d.receives.Take(key); r != nil; r = d.receives.Take(key) {
		if d.fit(r, key, size); r.st.Kind == cq.Recv {
			break
		}
		d.endReceive(r)
	}
	return r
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

// onSends takes the run of p's eager sends with one head that frames starts
// with, and returns its length.
func (d *Device) onSends(p *peer, frames []server.Frame) (n int) {
	head, bytes := frames[0].Head, 0
	for ; n < len(frames) && frames[n].Head == head && frames[n].Peer == p.rank && len(frames[n].Body) <= maxEager; n++ {
		bytes += len(frames[n].Body)
	}
	_, space := wire.Split(head)
	for i := d.matchExact(frames[:n], space); i < n; i++ {
		d.onSend(p, match.Key{Tag: frames[i].Tag, Space: space, Rank: p.rank}, frames[i].Body)
	}
	d.arrived(p, n, bytes)
	return n
}

// matchExact takes the first of one peer's sends for as long as they fit exact
// receives that are posted. A counter then needs no status, and a queue's is
// written in place.
func (d *Device) matchExact(frames []server.Frame, space uint32) (n int) {
	exact := &d.receives.Exact
	if exact.Empty() || !d.receives.NoWildcards() {
		return 0
	}
	var q match.Queue[receive]
	for ; n < len(frames); n++ {
		f := &frames[n]
		if n == 0 || f.Tag != frames[n-1].Tag {
			q = exact.Queue(match.Key{Tag: f.Tag, Space: space, Rank: f.Peer})
		}
		node := q.First()
		if node == nil {
			break
		}
		r := node.Item
		if r.comp == nil || len(f.Body) > len(r.st.Data) {
			break
		}
		buf := r.st.Data[:len(f.Body)]
		exact.Shift(q, node)
		if c, ok := r.comp.(*cq.Counter); ok {
			if c != d.counter {
				d.signalBatch()
				d.counter = c
			}
			d.count++
		} else if queue, ok := r.comp.(*cq.Queue); ok {
			st := d.nextStatus(queue)
			st.Kind, st.Rank, st.Tag, st.Len, st.Data, st.Value = cq.Recv, r.st.Rank, f.Tag, len(buf), buf, r.st.Value
		} else {
			copy(buf, f.Body)
			r.st.Tag, r.st.Len, r.st.Data = f.Tag, len(buf), buf
			d.endReceive(r)
			continue
		}
		d.freeReceive(r)
		copy(buf, f.Body)
	}
	return n
}

// arrived accounts for n eager messages of p, with so many bytes in all.
func (d *Device) arrived(p *peer, n, bytes int) {
	p.Received += uint64(n)
	p.ReceivedBytes += uint64(bytes)
	d.charge(p, cost(bytes)+(n-1)*overhead)
}

func (d *Device) onSend(p *peer, key match.Key, payload []byte) {
	if r := d.match(key, len(payload)); r != nil {
		copy(r.st.Data, payload)
		d.endReceive(r)
	} else if !d.closing && d.rt.group(key.Space) != nil {
		a := d.newArrival(p, cq.Recv, key, len(payload))
		d.store(a, payload)
		d.unexpected.Push(&a.entry)
		p.Unmatched++
	}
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
	switch {
	case a.offer:
		d.pullInto(r, a.peer, a.id, a.forget())
	case a.filler != nil:
		d.redirect(a, r)
	default:
		copy(r.st.Data, a.data)
		d.reclaim(a)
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
