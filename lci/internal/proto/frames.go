package proto

import (
	"encoding/binary"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

// handleEvents acts on what the servers have reported, but for the first frames.
func (d *Device) handleEvents(skip int) {
	ev := &d.events
	d.batching = true
	for frames := ev.Frames[skip:]; len(frames) > 0; {
		f := &frames[0]
		if uint32(f.Peer) >= uint32(d.rt.size) {
			frames = frames[1:]
			continue
		}
		p, taken := d.peer(f.Peer), 1
		kind, arg := wire.Split(f.Head)
		switch {
		case p.broken || p.gone != nil:
		case len(f.Body) > bodyLimit(kind) && kind <= wire.Notify:
			d.reject(p, wire.ErrMalformed)
		case kind == wire.Send:
			taken = d.onSends(p, frames)
		case kind <= wire.Notify && kind != 0:
			taken = d.onActives(p, frames)
		default:
			if err := d.onFrame(p, kind, arg, f.Tag, f.Body); err != nil {
				d.reject(p, fmt.Errorf("frame of kind %d: %w", kind, err))
			}
		}
		frames = frames[taken:]
	}
	for _, done := range ev.Done {
		d.onDone(done.ID, done.Err)
	}
	for _, down := range ev.Down {
		d.down(d.peer(int32(down.Peer)), down.Err)
	}
	ev.Reset()
	d.batching = false
	d.signalBatch()
}

// bodyLimit returns the longest eager message of a kind.
func bodyLimit(kind wire.Kind) int {
	if kind == wire.Send || kind == wire.PutMD {
		return maxEager
	}
	return pool.MaxSize
}

// activeKinds maps the frames of active messages to what their receiver sees.
var activeKinds = [...]cq.Kind{wire.PutB: cq.IncomingB, wire.PutMD: cq.IncomingMD, wire.Notify: cq.Notification, wire.Parts: cq.IncomingMD}

func (d *Device) onFrame(p *peer, kind wire.Kind, arg uint32, tag uint64, body []byte) error {
	switch kind {
	case wire.Offered:
		if err := d.offer.Parse(body); err != nil {
			return err
		}
		return d.onOffer(p, match.Key{Tag: tag, Space: arg, Rank: p.rank}, &d.offer)
	case wire.Reply:
		o := d.asking(p, tag, len(body))
		if o == nil {
			return wire.ErrMalformed
		}
		copy(o.buf, body)
		d.finish(o, nil)
	case wire.Pulled:
		return d.onPull(p, tag, body)
	case wire.Data:
		return d.onData(p, tag, body)
	case wire.Begin:
		return d.onBegin(p, match.Key{Tag: tag, Space: arg, Rank: p.rank}, body)
	case wire.More:
		return d.onMore(p, body)
	case wire.Finish:
		return d.onFinish(p, tag, wire.Code(arg), body)
	case wire.Cancel:
		if a := p.offered[tag]; a != nil {
			d.turnAway(a, wire.Cancelled)
		}
	case wire.Credit:
		p.credit += int(tag)
		p.throttled = arg != 0
	case wire.Closing:
		d.onClosing(p)
	case wire.Bye:
		p.closing = true
		d.review(p)
		d.shut(p, ErrPeerClosed)
	default:
		return wire.ErrMalformed
	}
	return nil
}

// asking returns the Get or Fetch of n bytes that has an ID, or nil.
func (d *Device) asking(p *peer, id uint64, n int) *op {
	o := d.find(p, id)
	if o == nil || o.state != offered || o.kind != wire.Get && o.kind != wire.Fetch || len(o.buf) != n {
		return nil
	}
	return o
}

func (d *Device) onOffer(p *peer, key match.Key, offer *wire.Offer) error {
	if len(offer.Inline) > maxEager {
		return wire.ErrMalformed
	}
	switch offer.Kind {
	case wire.Reply:
		o := d.asking(p, key.Tag, offer.Size)
		if o == nil {
			return wire.ErrMalformed
		}
		pull := d.newPull(p, offer.ID, &offer.Bulk, o.buf, nil)
		o.adopt(pull)
		d.finish(o, nil)
		d.startPull(pull)
		return nil
	case wire.Fetch:
		return d.onFetch(p, key.Tag, offer)
	case wire.Revoke:
		d.onRevoke(p, offer)
		return nil
	}
	if d.closing {
		d.answer(p, offer.ID, wire.Closed, nil)
		return nil
	}
	if p.throttling {
		d.settle(p) // the device may have room again
	}
	switch offer.Kind {
	case wire.Send:
		if offer.Flags&wire.HasInline != 0 {
			return wire.ErrMalformed
		}
		d.onSendOffer(p, key, offer)
	case wire.PutB, wire.PutMD, wire.Notify, wire.Parts:
		return d.onActiveOffer(p, key, offer)
	default:
		return d.onAccess(p, key, offer)
	}
	return nil
}

func (d *Device) onFinish(p *peer, id uint64, code wire.Code, body []byte) error {
	o := d.find(p, id)
	if o == nil || o.state != offered {
		return wire.ErrMalformed
	}
	if code != wire.OK {
		d.finish(o, o.failure(code, body))
		return nil
	}
	switch o.kind {
	case wire.Get, wire.Fetch:
		return wire.ErrMalformed
	case wire.Atomic:
		if len(body) != 8 {
			return wire.ErrMalformed
		}
		if o.old != nil {
			*o.old = binary.LittleEndian.Uint64(body)
		}
	case wire.Lease:
		d.onGrant(o, body)
	}
	d.finish(o, nil)
	return nil
}
