package proto

import (
	"bytes"
	"cmp"
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
)

// LastingTag is the first tag that no [Channel] revokes.
const LastingTag = 1 << 62

// A Channel carries the messages of a group's collectives on one device, whose
// tags count the collectives. Its methods take the device's lock.
type Channel struct {
	Endpoint
	// Tags from revoked on fail with err.
	revoked uint64
	err     error
}

// Channel returns a channel in the private space of e's collectives.
func (e Endpoint) Channel() *Channel { return &Channel{Endpoint: e.Collective(), revoked: LastingTag} }

// Name returns a number that is equal on g's members, and that no other group
// of the job has while g's first member keeps it.
func (g *Group) Name() uint64 {
	if g.world == nil {
		return 0
	}
	return uint64(g.world[0])<<32 | uint64(g.ids[0])
}

// member is like target for a rank that exists, also in a group that is freed.
func (c *Channel) member(rank int) (world int32, space uint32) {
	if g := c.Group; g.world != nil {
		return g.world[rank], g.ids[rank]<<1 | 1
	}
	return int32(rank), 1
}

// Err reports whether the group has been freed or the device closed.
func (c *Channel) Err() error {
	switch {
	case c.Group.freed.Load():
		return errTeamFreed
	case c.Device.gone.Load():
		return ErrClosed
	}
	return nil
}

// Adopt checks a user's completion object, and has its waiters drive the device.
func (c *Channel) Adopt(comp cq.Completion) error {
	if comp == nil {
		return invalid("a posted collective needs a completion object")
	}
	err := cmp.Or(c.Err(), checkCompletion(comp))
	if err == nil {
		c.Device.Bind(comp)
	}
	return err
}

// Send starts a send, and reports whether comp will be signalled.
func (c *Channel) Send(dst int, tag uint64, data []byte, comp cq.Completion) (posted bool, err error) {
	rank, space := c.target(dst)
	if rank < 0 {
		return false, c.badTarget(dst)
	}
	d := c.Device
	if d.lock(); tag >= c.revoked {
		return false, d.refuse(0, c.err)
	}
	p := d.peer(rank)
	if d.eager(p, wire.Send, collective, space, tag, data) {
		d.dispatchTo(p, true)
		return false, nil
	}
	result, err := d.post(c.message(p, cq.Send, space, dst, tag, data), comp, queued, nil)
	return result == Posted, err
}

// Tell sends constant data, if dst is there to take it, even from a group that
// has been freed. The kind is [cq.Send] or [cq.PutB], which unlike a PutMD
// the program's allocator cannot refuse.
func (c *Channel) Tell(kind cq.Kind, dst int, tag uint64, data []byte) {
	rank, space := c.member(dst)
	d := c.Device
	d.lock()
	// With a completion object, a failure is not reported by Flush or Close.
	_, _ = d.post(c.message(d.peer(rank), kind, space, dst, tag, data), new(cq.Counter), queued, nil)
}

// Recv receives into buf. Unless the message is at hand, it posts the receive
// with comp and says so, or else, if that is nil, waits until ctx ends.
func (c *Channel) Recv(ctx context.Context, src int, tag uint64, buf []byte, comp cq.Completion) (posted bool, err error) {
	c.Device.lock()
	return c.receive(ctx, src, tag, buf, comp)
}

// Swap sends out to peer and waits for its message, until ctx ends. With reply,
// peer sends that only when it has out. Swap reports false, having done nothing,
// unless out can leave at once.
func (c *Channel) Swap(ctx context.Context, peer int, tag uint64, out, in []byte, reply bool) (sent bool, err error) {
	rank, space := c.target(peer)
	if rank < 0 {
		return false, nil
	}
	d := c.Device
	d.lock()
	if p := d.known(rank); tag >= c.revoked || p == nil || !d.eager(p, wire.Send, collective, space, tag, out) {
		d.unlock()
		return false, nil
	}
	if d.dirty = true; await.Crowded() && c.byTurns(peer, tag, in, reply) {
		return true, nil
	}
	_, err = c.receive(ctx, peer, tag, in, nil)
	return true, err
}

// receive is Recv under the lock, which it releases.
func (c *Channel) receive(ctx context.Context, src int, tag uint64, buf []byte, comp cq.Completion) (posted bool, err error) {
	d := c.Device
	if tag >= c.revoked {
		err = c.err
		d.leave()
		return false, err
	}
	if comp == nil && c.catch(src, tag, buf, &d.caught) {
		return false, nil
	}
	r, a, err := c.newReceive(cq.Recv, src, tag, buf, 0)
	switch {
	case err != nil:
		d.leave()
		return false, err
	case a != nil && a.whole():
		d.take(r, a)
		d.leave()
		return false, nil
	}
	if r.comp = comp; a == nil {
		d.receives.Push(&r.node)
	}
	if comp == nil {
		d.block(&r.call)
	} else {
		d.bind(comp)
	}
	if a != nil {
		d.take(r, a)
	}
	if d.leave(); comp != nil {
		return true, nil
	}
	d.sleepOn(ctx, &r.call, func(cause error) {
		if r.node.Linked() {
			d.withdraw(r, cause)
		}
	})
	err = r.st.Err
	d.freeReceive(r)
	d.unlock()
	return false, err
}

// Peek returns a copy of the oldest message from src with tag, if that has
// arrived whole. With drop, it is no longer receivable.
func (c *Channel) Peek(src int, tag uint64, drop bool) (data []byte) {
	rank, _ := c.member(src)
	d := c.Device
	d.lock()
	defer d.leave()
	if a := d.unexpected.First(match.Key{Tag: tag, Space: c.space(), Rank: rank}); a != nil {
		if a.whole() {
			data = bytes.Clone(a.data)
		}
		if drop {
			d.turnAway(a, wire.OK)
		}
	}
	return data
}

// Revoke makes the sends and receives with tags from the given one on fail with
// err, now and later, unless their data is moving. It drops such messages as
// have arrived, but leaves offers for their senders to withdraw.
func (c *Channel) Revoke(from uint64, err error) {
	d := c.Device
	d.lock()
	defer d.leave()
	if from < c.revoked {
		c.revoked, c.err = from, err
	}
	revoked := func(tag uint64) bool { return c.revoked <= tag && tag < LastingTag }
	for _, n := range d.receives.All() {
		if n.Key.Space == c.space() && revoked(n.Key.Tag) {
			d.withdraw(n.Item, c.err)
		}
	}
	for _, n := range d.unexpected.All() {
		if n.Key.Space == c.space() && revoked(n.Key.Tag) && !n.Item.offer {
			d.turnAway(n.Item, wire.Cancelled)
		}
	}
	for _, o := range d.slots {
		if o.state == ended || o.class != collective || o.kind != wire.Send || o.cancelled != nil || !revoked(o.tag) || o.st.Rank >= c.Group.size {
			continue
		}
		if rank, space := c.member(o.st.Rank); o.peer.rank == rank && o.space == space {
			d.cancel(o, c.err)
		}
	}
}
