package proto

import (
	"fmt"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
	"github.com/golci/golci/server"
)

// inbound is a device's state for incoming active messages.
type inbound struct {
	// lanes keeps, by source and tag, the messages that wait for a route, for
	// room, for their payload, or behind one that does.
	lanes match.Table[arrival]
	// pulled is the memory of pulled messages that no handler has been given.
	pulled int
	// pulling counts those whose payload is on its way.
	pulling int
	// starved says that a lane waits for pulled to fall.
	starved bool
	// retryAll asks for all lanes to be tried again, and retries for some.
	retryAll atomic.Bool
	retries  []match.Key

	routes [16]cachedRoute
}

type cachedRoute struct {
	handlers.Route
	group   *Group // nil if it was freed
	tag     uint64
	space   uint32
	version uint64 // plus one
}

func (c *cachedRoute) rank(p *peer) int { return c.group.rankOf(p.rank) }

func (d *Device) route(key match.Key) *cachedRoute {
	c := &d.routes[(key.Tag+uint64(key.Space))%uint64(len(d.routes))]
	if version := d.rt.routeVersion.Load() + 1; c.version != version || c.tag != key.Tag || c.space != key.Space {
		*c = cachedRoute{group: d.rt.group(key.Space), tag: key.Tag, space: key.Space, version: version}
		if c.group != nil {
			c.Route = c.group.route(routeScope{key.Space, d.index}, key.Tag)
		}
	}
	return c
}

// Drained has the device try its waiting active messages again. It needs no lock.
func (d *Device) Drained() {
	d.retryAll.Store(true)
	d.alert()
}

func (d *Device) retryLane(key match.Key) { d.retries = append(d.retries, key) }

func (d *Device) retryStarved() {
	if d.starved && (d.pulled <= d.share/2 || !d.due()) {
		d.starved = false
		d.retryAll.Store(true)
	}
}

// retryLanes reports whether there was anything to try.
func (d *Device) retryLanes() bool {
	if d.retryAll.Swap(false) {
		for _, n := range d.lanes.Firsts() {
			d.retries = append(d.retries, n.Key)
		}
	}
	tried := len(d.retries) > 0
	for i := 0; i < len(d.retries); i++ { //nolint:intrange // advanceLane may append
		d.advanceLane(d.retries[i])
	}
	d.retries = d.retries[:0]
	return tried
}

// onActives takes the run of p's eager active messages with one head and tag
// that frames starts with, and returns its length.
func (d *Device) onActives(p *peer, frames []server.Frame) (n int) {
	first, bytes := &frames[0], 0
	kind, space := wire.Split(first.Head)
	key := match.Key{Tag: first.Tag, Space: space, Rank: p.rank}
	route := d.route(key)
	for ; n < min(len(frames), dispatchBatch); n++ {
		f := &frames[n]
		if f.Head != first.Head || f.Tag != key.Tag || f.Peer != key.Rank || len(f.Body) > bodyLimit(kind) {
			break
		}
		bytes += len(f.Body)
	}
	if route.Func != nil && d.lanes.Empty() && !d.closing {
		d.packFrames(p, activeKinds[kind], key, route, frames[:n], bytes)
	} else {
		for i := range n {
			d.onActive(p, activeKinds[kind], key, route, frames[i].Body)
		}
	}
	d.arrived(p, n, bytes)
	return n
}

// onNotification takes the notification that came with a put.
func (d *Device) onNotification(p *peer, key match.Key, data []byte) {
	p.received(len(data))
	d.onActive(p, cq.Notification, key, d.route(key), data)
}

// onActive takes an active message that came whole.
func (d *Device) onActive(p *peer, kind cq.Kind, key match.Key, route *cachedRoute, payload []byte) {
	if d.closing || route.group == nil {
		return
	}
	if q := route.Queue; q != nil && d.lanes.Empty() && d.hasRoom(q) {
		st := d.enqueue(q, kind, route.rank(p), key.Tag, len(payload))
		if kind == cq.IncomingMD {
			st.Data = clone(payload)
		} else {
			st.Packet, st.Data = d.packet(kind, new(pool.Packet), len(payload))
			copy(st.Data, payload)
		}
		d.enqueued(st)
		return
	}
	a := d.newArrival(p, kind, key, len(payload))
	if kind == cq.IncomingMD {
		a.data, a.credit = clone(payload), cost(len(payload))
		d.hold(p, a.credit)
	} else {
		d.store(a, payload)
	}
	if d.lanes.First(key) == nil && d.direct(a, route) {
		d.handOver(a)
		return
	}
	d.lanes.Push(&a.entry.Node)
	p.Unmatched++
}

func (d *Device) onActiveOffer(p *peer, key match.Key, offer *wire.Offer) error {
	kind, inline := activeKinds[offer.Kind], offer.Flags&wire.HasInline != 0
	table := 0
	if offer.Kind == wire.Parts {
		if offer.Arg == 0 || offer.Arg > MaxParts+1 {
			return wire.ErrMalformed
		}
		table = wire.TableSize(int(offer.Arg))
	}
	if offer.Size < table || kind != cq.IncomingMD && (inline || offer.Size > pool.MaxSize) {
		return wire.ErrMalformed
	}
	switch limit := d.rt.cfg.MaxPutMD; {
	case d.route(key).group == nil:
		d.answer(p, offer.ID, wire.TeamFreed, nil)
	case kind == cq.IncomingMD && int64(offer.Size-table) > limit:
		d.answer(p, offer.ID, wire.Refused, fmt.Appendf(nil, "its limit, MaxPutMD (LCI_MAX_PUTMD), is %d", limit))
	default:
		a := d.newArrival(p, kind, key, offer.Size-table)
		a.remember(offer)
		if a.inline = inline; inline {
			d.store(a, offer.Inline)
		}
		if table > 0 {
			a.nparts = int32(offer.Arg)
		}
		d.lanes.Push(&a.entry.Node)
		p.Unmatched++
		if older := a.entry.Older(); older == nil {
			d.advanceLane(key)
		} else if !older.Item.to.IsZero() {
			d.fetch(a) // payloads move side by side, and are delivered in order
		}
	}
	if inline {
		d.charge(p, cost(offer.Size))
	}
	return nil
}

// direct settles where a goes, if it has a route with room.
func (d *Device) direct(a *arrival, route *cachedRoute) bool {
	if route.Func == nil && (route.Queue == nil || !d.hasRoom(route.Queue)) {
		return false
	}
	a.to, a.rank = route.Route, route.rank(a.peer)
	return true
}

// hasRoom reports whether q takes another message. If not, it will say when.
func (d *Device) hasRoom(q *cq.Queue) bool {
	if q == d.queue && len(d.statuses) > 0 || !q.Full(d.share) { // once a batch
		return true
	}
	await.Of(q).OnDrain(d)
	return !q.Full(d.share)
}

// advanceLane delivers what it can from the front of a lane, and starts to
// fetch what follows.
func (d *Device) advanceLane(key match.Key) {
	for n := d.lanes.First(key); n != nil; n = d.lanes.First(key) {
		a := n.Item
		if a.to.IsZero() {
			if !d.fetch(a) {
				return
			}
			continue // it may have been refused
		}
		if a.pulling {
			break
		}
		d.lanes.Remove(n)
		a.peer.Unmatched--
		d.handOver(a)
	}
	first := d.lanes.First(key)
	for n, ahead := first, 0; n != nil && ahead < maxTransfers; ahead++ {
		next := n.Newer()
		if n.Item.to.IsZero() && !d.fetch(n.Item) {
			return
		}
		n = next
	}
}

// fetch settles where a waiting message goes and gets its payload, and reports
// whether it could. The messages before it in its lane have been fetched.
func (d *Device) fetch(a *arrival) bool {
	if a.offer && !a.inline && !d.roomToPull(a) {
		d.starved = true
		return false
	}
	if !d.direct(a, d.route(a.entry.Key)) {
		return false
	}
	if !a.offer {
		return true
	}
	from := a.forget()
	if a.pulling = true; !a.inline {
		a.pulled = a.size + overhead
		d.pulled += a.pulled
		d.pulling++
	}
	if a.nparts > 0 {
		d.fetchParts(a)
		return true
	}
	inline, stored := a.data, a.packet
	var err error
	if a.kind == cq.IncomingMD {
		a.packet = pool.Packet{}
		a.data, err = d.allocate(a, a.size)
	} else {
		a.packet, _ = d.inbox.Get(a.size) // the offer was checked against the limit
		a.data = a.packet.Bytes()
	}
	if err != nil || a.inline {
		copy(a.data, inline)
		_ = stored.Release() // only an inline offer has one
		d.conclude(a, err)
		return true
	}
	o := d.newPull(a.peer, a.id, from, a.data, (*Device).activePulled)
	o.arrival = a
	d.startPull(o)
	return true
}

// roomToPull reports whether the budget lets a's payload be fetched. It always
// does if all that is held waits behind handlers that are still running, since
// one of those may be waiting for a.
func (d *Device) roomToPull(a *arrival) bool {
	return d.pulled < d.share || d.pulling == 0 && !d.due() && a.entry.Older() == nil && d.runner(a.entry.Key) == nil
}

func (d *Device) allocate(a *arrival, size int) (buf []byte, err error) {
	alloc := d.rt.cfg.Allocator
	if alloc == nil {
		return fastmem.Uncleared(size), nil
	}
	defer func() { crash(recover(), "the allocator") }()
	if buf, err = alloc(int(a.peer.rank), a.entry.Key.Tag, size); err != nil {
		return nil, fmt.Errorf("its allocator said: %w", err)
	}
	if len(buf) < size {
		return nil, fmt.Errorf("its allocator gave %d bytes for %d", len(buf), size)
	}
	return buf[:size], nil
}

// conclude answers an offer that no pull will, and ends its fetch.
func (d *Device) conclude(a *arrival, err error) {
	if err == nil {
		d.answer(a.peer, a.id, wire.OK, nil)
	} else {
		text := []byte(err.Error())
		d.answer(a.peer, a.id, wire.Refused, text[:min(len(text), wire.MaxOfferHeader)])
	}
	d.fetched(a, err)
}

func (d *Device) activePulled(o *op, err error) { d.fetched(o.arrival, err) }

func (d *Device) fetched(a *arrival, err error) {
	if a.pulling = false; a.pulled > 0 {
		d.pulling--
	}
	if err != nil || d.closed {
		d.turnAway(a, wire.Closed)
		return
	}
	a.peer.received(a.size)
	d.retryLane(a.entry.Key)
}

// handOver gives a complete message to its queue, or leaves it to dispatch.
func (d *Device) handOver(a *arrival) {
	if a.to.Func != nil {
		d.packArrival(a)
		d.freeArrival(a)
		return
	}
	st := d.enqueue(a.to.Queue, a.kind, a.rank, a.entry.Key.Tag, a.size)
	st.Data, st.Parts, st.Packet = a.data, a.parts, a.packet
	d.enqueued(st)
	d.freeArrival(a)
}

// enqueue returns the status of a message for q. The caller adds the payload,
// and calls enqueued.
func (d *Device) enqueue(q *cq.Queue, kind cq.Kind, rank int, tag uint64, size int) *cq.Status {
	if q != d.boundQueue {
		d.bind(q)
	}
	st := d.nextStatus(q)
	st.Kind, st.Rank, st.Tag, st.Len = kind, rank, tag, size
	return st
}

func (d *Device) enqueued(st *cq.Status) {
	if !d.batching || st.Len > smallPacket { // the queue must know what it holds
		d.signalBatch()
	}
}
