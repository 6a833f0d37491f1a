package simtest

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/pool"
)

// sendTags are few, so that messages meet, and use all 64 bits.
var sendTags = []uint64{0, 1, 1<<63 | 1}

func (r *rank) anyDevice() int { return r.rng.IntN(len(r.devices)) }
func (r *rank) anyPeer() int   { return r.rng.IntN(r.size) }

// newMessage returns a Send, PutB or PutMD that is entered in its stream.
func (r *rank) newMessage(kind cq.Kind, device, dst int, tag uint64, size int) *op {
	if kind == cq.PutB {
		size = min(size, pool.MaxSize)
	}
	o := r.newOp(kind, device, dst, tag, size)
	if kind != cq.PutB {
		o.buf = r.arena.alloc(size)
		copy(o.buf, contents(o.id, size))
	}
	if kind == cq.PutMD && (size > maxPutMD || size == refusedSize && r.allocator) {
		o.must = lci.ErrRefused
	} else {
		r.stream(streamName{r.id, dst, device, tag, kind != cq.Send}).add(o)
	}
	return o
}

// packetFor returns the packet of a PutB, and sees that it comes back.
func (r *rank) packetFor(o *op) pool.Packet {
	packet, err := r.devices[o.device].Packet(o.size)
	if err != nil {
		r.failf("%v: no packet: %w", o, err)
	}
	copy(packet.Bytes(), contents(o.id, o.size))
	o.atEnd = func(s lci.Status) {
		if s.Value == nil {
			return // there was no signal
		}
		if s.Packet == (pool.Packet{}) || !bytes.Equal(s.Packet.Bytes(), contents(o.id, o.size)) || s.Packet.Release() != nil {
			r.failf("%v: its status did not hand back the packet", o)
		}
	}
	return packet
}

// checkPacket sees that the packet of a PutB that has returned is still the
// caller's if the post came to nothing, and only then.
func (r *rank) checkPacket(o *op, packet pool.Packet, blocking bool) {
	accepted := o.result == lci.Done || o.result == lci.Posted
	if ours := packet.Release() == nil; ours == accepted && (accepted || !blocking) {
		r.failf("%v: after %v, the caller owns the packet: %t", o, o.result, ours)
	}
}

func (r *rank) postMessage(o *op, how way) {
	team := r.devices[o.device]
	switch {
	case o.kind == cq.PutB:
		packet := r.packetFor(o)
		o.post(how, func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return team.PutB(o.peer, o.tag, packet, c, opts...)
		})
		r.checkPacket(o, packet, how == block)
	case o.kind == cq.PutMD && o.size > 0 && o.size < refusedSize && r.oneIn(4):
		first, second := o.size/5, o.size/5+r.rng.IntN(o.size/2+1)
		o.post(how, func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return team.PutMDParts(o.peer, o.tag, o.buf[:first], [][]byte{o.buf[first:second], o.buf[second:]}, c, opts...)
		})
	default:
		post := team.PostSend
		if o.kind == cq.PutMD {
			post = team.PutMD
		}
		o.post(how, func(c cq.Completion, opts ...lci.Option) (lci.Result, error) {
			return post(o.peer, o.tag, o.buf, c, opts...)
		})
	}
}

func (r *rank) anyKindAndTag() (cq.Kind, uint64) {
	if r.oneIn(2) {
		return cq.Send, pick(r.rng, sendTags...)
	}
	return pick(r.rng, cq.PutB, cq.PutMD), pick(r.rng, activeTags...)
}

func (r *rank) send() {
	device := r.anyDevice()
	r.postMessage(r.newMessage(cq.Send, device, r.anyPeer(), pick(r.rng, sendTags...), r.anySize()), r.anyWay(device))
}

func (r *rank) sendActive() {
	device := r.anyDevice()
	kind, size := pick(r.rng, cq.PutB, cq.PutMD), r.anySize()
	if kind == cq.PutMD && r.oneIn(40) {
		size = pick(r.rng, refusedSize, refusedSize, maxPutMD+1)
	}
	r.postMessage(r.newMessage(kind, device, r.anyPeer(), pick(r.rng, activeTags...), size), r.anyWay(device))
}

// flood sends about a budget's worth on one tag.
func (r *rank) flood() {
	kind, tag := r.anyKindAndTag()
	device, dst, how := r.anyDevice(), r.anyPeer(), pick(r.rng, try, queue, queue)
	for total := 0; total < smallestBudget && r.failure == nil; total += r.scale {
		r.postMessage(r.newMessage(kind, device, dst, tag, r.scale-r.rng.IntN(r.scale/2)), how)
	}
}

func (r *rank) sendBatch() {
	device := r.anyDevice()
	var ops []*op
	var posts []lci.BatchOp
	for range 1 + r.rng.IntN(6) {
		kind, tag := r.anyKindAndTag()
		o := r.newMessage(kind, device, r.anyPeer(), tag, r.anySize())
		post := lci.BatchOp{Kind: kind, Rank: o.peer, Tag: tag, Data: o.buf, Completion: o.completion(), Value: o}
		if kind == cq.PutB {
			post.Packet = r.packetFor(o)
		}
		ops, posts = append(ops, o), append(posts, post)
	}
	var n int
	var err error
	r.call(func() { n, err = r.devices[device].PostBatch(posts) })
	for i, o := range ops {
		switch {
		case i < n:
			o.finishPost(posts[i].Result, nil)
		case i == n && err != nil:
			o.finishPost(0, err)
		default:
			o.finishPost(lci.Retry, nil)
		}
		if o.kind == cq.PutB {
			r.checkPacket(o, posts[i].Packet, false)
		}
	}
}

// flush checks that what was posted before a Flush has ended after it.
func (r *rank) flush() {
	device := r.anyDevice()
	if !r.mayBlock(device) {
		return
	}
	before := slices.DeleteFunc(slices.Clone(r.ops), func(o *op) bool {
		return o.rank != r || o.device != device || o.kind == cq.Recv || !o.returned || !o.signalsQueue
	})
	var err error
	if r.wait(func(ctx context.Context) { err = r.devices[device].Flush(ctx) }); err != nil {
		if !errors.Is(err, context.Canceled) && (!r.unheard || r.victim == nil) {
			r.failf("rank %d: flushing: %w", r.id, err)
		}
		return
	}
	r.seen["flush"]++
	r.popCompletions()
	for _, o := range before {
		if !o.ended {
			r.failf("%v: still open after Flush", o)
		}
	}
}

// sendToNobody makes a mistake, which has to be an error and nothing else.
func (r *rank) sendToNobody() {
	o := r.newOp(pick(r.rng, cq.Send, cq.PutB, cq.PutMD), r.anyDevice(), pick(r.rng, -2, lci.AnyRank, r.size), 0, 0)
	o.must = lci.ErrInvalid
	r.postMessage(o, r.anyWay(o.device))
}
