package simtest

import (
	"bytes"
	"context"
	"errors"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/pool"
)

// The tags of active messages. The first ones are also tags of sends.
const (
	tagPlain   = iota
	tagRequest // its handler answers with tagReply
	tagQueue
	tagLate // has no handler at first
	tagReply
	tagNotice
)

var activeTags = []uint64{tagPlain, tagRequest, tagQueue, tagLate}

// A keptPacket has outlived its handler.
type keptPacket struct {
	packet pool.Packet
	sum    uint32
}

func allocate(_ int, _ uint64, size int) ([]byte, error) {
	if size == refusedSize {
		return nil, errors.New("not this size")
	}
	return make([]byte, size), nil
}

func (r *rank) installHandlers() {
	for _, tag := range []uint64{tagPlain, tagRequest, tagReply} {
		r.rt.HandleFunc(tag, r.handle)
	}
	r.rt.HandleFunc(tagNotice, r.handleNotice)
}

func (r *rank) installLateHandler() {
	if !r.lateHandler {
		r.lateHandler = true
		r.call(func() { r.rt.HandleFunc(tagLate, r.handle) })
	}
}

// arrive enters an active message in its stream.
func (r *rank) arrive(src, device int, tag uint64, data []byte, parts [][]byte) *stream {
	if len(parts) > 0 {
		data = bytes.Join(append([][]byte{data}, parts...), nil)
	}
	s := r.stream(streamName{src, r.id, device, tag, true})
	if *showSteps && len(s.receipts) < len(s.sent) {
		r.note(s.sent[len(s.receipts)], "arrival", len(data))
	}
	s.receipts = append(s.receipts, receipt{len(s.receipts), len(data), len(data), checksum(data), -1})
	return s
}

func (r *rank) handle(m lci.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, sum := r.arrive(m.Rank, m.Device, m.Tag, m.Data, m.Parts), checksum(m.Data)
	if s.inHandler {
		r.failf("stream %+v: its handler runs twice at once", s.streamName)
	}
	s.inHandler = true
	// The handler of a second device can run before that is known here.
	if m.Tag == tagRequest && m.Device < len(r.devices) {
		r.seen["reply"]++
		r.reply(m)
	}
	s.inHandler = false
	if checksum(m.Data) != sum {
		r.failf("stream %+v: a message changed under its handler", s.streamName)
	}
	if m.Kind == cq.IncomingMD {
		clear(m.Data) // it is the receiver's
	} else if r.oneIn(4) && !r.gone {
		r.kept = append(r.kept, keptPacket{m.Keep(), sum})
	}
}

// reply posts from within the handler of m.
func (r *rank) reply(m lci.Message) {
	o := r.newMessage(pick(r.rng, cq.PutB, cq.PutMD), m.Device, m.Rank, tagReply, r.anySize())
	if o.kind == cq.PutB || o.must != nil || !r.oneIn(3) {
		r.postMessage(o, pick(r.rng, try, queue, queue))
		return
	}
	team := r.devices[m.Device]
	var result lci.Result
	var err error
	r.call(func() { result, err = team.PutMD(o.peer, o.tag, o.buf, nil, lci.Blocking(context.Background())) })
	r.unheard = r.unheard || err == nil
	o.finishPost(result, err)
}

func (r *rank) releaseKept() {
	for _, k := range r.kept {
		if checksum(k.packet.Bytes()) != k.sum || k.packet.Release() != nil || k.packet.Release() == nil {
			r.failf("rank %d: a kept packet changed, or was not released exactly once", r.id)
		}
	}
	r.kept = nil
}

// popIncoming empties the queue of active messages.
func (r *rank) popIncoming() {
	for device, q := range r.incoming {
		for {
			var s lci.Status
			var ok bool
			if r.call(func() { s, ok = q.Pop() }); !ok {
				break
			}
			r.arrive(s.Rank, device, s.Tag, s.Data, s.Parts)
			if s.Kind == cq.IncomingB && (s.Packet.Bytes() == nil || s.Packet.Release() != nil) {
				r.failf("rank %d: a queued message came without its packet", r.id)
			}
		}
	}
}
