package simtest

import (
	"context"
	"errors"
	"slices"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// newReceive returns a receive that enters its message in the right stream.
func (r *rank) newReceive(device, src int, tag uint64, room, probed int, grow bool) *op {
	o := r.newOp(cq.Recv, device, src, tag, room)
	o.buf, o.may = r.arena.alloc(room), lci.ErrTruncated
	o.atEnd = func(s lci.Status) {
		truncated := errors.Is(s.Err, lci.ErrTruncated)
		if s.Err != nil && !truncated {
			return
		}
		want := s.Len
		if !grow {
			want = min(s.Len, room)
		}
		if src != lci.AnyRank && s.Rank != src || tag != lci.AnyTag && s.Tag != tag || truncated != (want < s.Len) ||
			len(s.Data) != want || want > 0 && want <= room && &s.Data[0] != &o.buf[0] {
			r.failf("%v: got %d of %d bytes from rank %d with tag %d, and error %v", o, len(s.Data), s.Len, s.Rank, s.Tag, s.Err)
			return
		}
		st := r.stream(streamName{s.Rank, r.id, device, s.Tag, false})
		st.receipts = append(st.receipts, receipt{o.id, s.Len, want, checksum(s.Data), probed})
		if want <= room {
			o.buf = o.buf[:want] // the arena checks the rest
		}
	}
	return o
}

func (r *rank) postReceive(o *op, opts ...lci.Option) {
	c := o.completion()
	var request lci.Request
	var err error
	r.note(o, "post", 0)
	r.call(func() {
		request, err = r.devices[o.device].PostRecv(o.peer, o.tag, o.buf, c, append(opts, lci.WithValue(o))...)
	})
	if err != nil {
		o.finishPost(0, err)
		return
	}
	o.request, r.receives = request, append(r.receives, o)
	o.finishPost(lci.Posted, nil)
}

func (r *rank) anyPattern() (device, src int, tag uint64) {
	device, src, tag = r.anyDevice(), r.anyPeer(), pick(r.rng, sendTags...)
	if r.oneIn(3) {
		src = lci.AnyRank
	}
	if r.oneIn(3) {
		tag = lci.AnyTag
	}
	return device, src, tag
}

func (r *rank) receive() {
	device, src, tag := r.anyPattern()
	var opts []lci.Option
	if r.oneIn(4) {
		opts = append(opts, lci.Grow())
	}
	o := r.newReceive(device, src, tag, pick(r.rng, r.anySize(), 4*r.scale), -1, opts != nil)
	if r.anyWay(device) != block {
		r.postReceive(o, opts...)
		return
	}
	var s lci.Status
	var err error
	o.may = errors.Join(o.may, context.Canceled)
	r.note(o, "post", int(block))
	r.wait(func(ctx context.Context) { s, err = r.devices[device].Recv(ctx, src, tag, o.buf, opts...) })
	s.Err = err
	o.end(s)
}

// probe looks for a message, and receives exactly what it was told of.
func (r *rank) probe() {
	device, src, tag := r.anyPattern()
	o := r.newOp(cq.Probe, device, src, tag, 0)
	var s lci.Status
	var found bool
	var err error
	if r.anyWay(device) == block {
		o.may = context.Canceled
		r.wait(func(ctx context.Context) { s, err = r.devices[device].Probe(ctx, src, tag) })
		found = err == nil
	} else {
		r.call(func() { s, found, err = r.devices[device].TryProbe(src, tag) })
	}
	o.end(lci.Status{Rank: lci.AnyRank, Err: err})
	if !found {
		return
	}
	if src != lci.AnyRank && s.Rank != src || tag != lci.AnyTag && s.Tag != tag || s.Len > maxPutMD {
		r.failf("%v: found %d bytes from rank %d with tag %d", o, s.Len, s.Rank, s.Tag)
		return
	}
	r.note(o, "probed", s.Len)
	r.postReceive(r.newReceive(device, s.Rank, s.Tag, s.Len, s.Len, false))
}

// cancel tries to withdraw a receive, which may have ended long ago.
func (r *rank) cancel() {
	if len(r.receives) == 0 {
		return
	}
	i := len(r.receives) - 1 - r.rng.IntN(min(len(r.receives), 5))
	o := r.receives[i]
	r.receives = slices.Delete(r.receives, i, i+1)
	before, ended := o.may, o.ended
	o.may = errors.Join(o.may, context.Canceled)
	var withdrawn bool
	r.call(func() { withdrawn = o.request.Cancel() })
	if withdrawn && ended || o.ended && withdrawn != errors.Is(o.err, context.Canceled) {
		r.failf("%v: Cancel said %t, and the receive ended with error %v", o, withdrawn, o.err)
	}
	if o.may = before; withdrawn {
		o.must, o.may = context.Canceled, nil
	}
}

// drain receives what is left, the newest stream first and one message at a
// time, so that it has to pass all the others. It reports whether any is left.
func (r *rank) drain() bool {
	for _, s := range slices.Backward(r.streams) {
		if s.dst != r.id || s.active || !r.awaited(s) {
			continue
		}
		if o := r.draining; o != nil && !o.ended && o.peer == s.src && o.tag == s.tag && o.device == s.device {
			return true
		}
		o := r.newReceive(s.device, s.src, s.tag, s.sent[len(s.receipts)].size, -1, false)
		enter := o.atEnd
		o.atEnd = func(status lci.Status) {
			_, gone := errors.AsType[*lci.PeerError](status.Err)
			s.dry = s.dry || gone
			enter(status)
		}
		r.draining = o
		r.postReceive(o)
		return true
	}
	return false
}
