//go:build ibv && linux && cgo

package ibv

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

type conn struct {
	*fabric.Peer
	s         *verbsServer
	qp        queuePair
	failed    bool // its completions no longer count
	destroyed bool
	fence     remote

	active  bool      // listed in s.active
	backlog []request // waiting for room in the queues

	// Requests are numbered as they are posted, and complete in that order.
	// Those from done up to next are in the send queue.
	posted     [sendDepth]held
	done, next uint32
	quiet      int // requests since the last signalled one
}

// held is what a request frees when it completes. Either may be nil.
type held struct {
	packet   *fabric.Packet
	transfer *fabric.Transfer
}

type request struct {
	work work
	held
}

// size is the number of entries that r takes in the send queue.
func (r *request) size() int {
	if r.work.opcode == opWrite {
		return 2
	}
	return 1
}

var (
	errNotOffered = errors.New("ibv: the connection does not offer this transfer")
	errBadKey     = errors.New("ibv: the key does not come from a verbs server")
)

func (c *conn) Transfer(t *server.Transfer) bool {
	open := c.Begin(t.ID)
	switch {
	case open == nil:
		return false
	case c.Caps().Bulk != server.RMA || t.Op != server.Read && t.Op != server.Write:
		open.End(errNotOffered)
	case len(t.Key) != keySize:
		open.End(errBadKey)
	default:
		at := remote{binary.LittleEndian.Uint64(t.Key) + t.Offset, binary.LittleEndian.Uint32(t.Key[8:])}
		w := newWork(opRead, t.Local, registrationOf(t.Memory.(*fabric.Region)).lkey(), at)
		if t.Op == server.Write {
			w.opcode = opWrite
		}
		c.enqueue(request{w, held{transfer: open}})
	}
	return true
}

func (c *conn) enqueue(r request) {
	c.backlog = append(c.backlog, r)
	if !c.active {
		c.active = true
		c.s.active = append(c.s.active, c)
	}
}

// stageSends moves all that the queues have room for to s.work.
func (s *verbsServer) stageSends() {
	for _, pk := range s.hub.Take() {
		s.conn(pk.Peer).enqueue(request{newWork(opSend, pk.Data, uint32(pk.Key), remote{}), held{packet: pk}})
	}
	still := s.active[:0]
	for _, c := range s.active {
		if c.active = c.Err() == nil && c.stage(); c.active {
			still = append(still, c)
		}
	}
	s.active = still
}

func (c *conn) depth() int { return int(c.next - c.done) }

func (c *conn) fits(r *request) bool { return c.s.room.allows(c.depth(), c.depth()+r.size()) }

func (c *conn) canPost() bool { return len(c.backlog) > 0 && c.fits(&c.backlog[0]) }

// stage makes a chain of the backlog, and reports whether any of it is left.
// A request is signalled only if someone waits for it: each transfer, and the
// chain's end if it frees packets or ends a long quiet run.
func (c *conn) stage() (left bool) {
	s := c.s
	staged, holding := 0, false
	for ; staged < len(c.backlog) && c.fits(&c.backlog[staged]); staged++ {
		r := c.backlog[staged]
		switch {
		case r.work.opcode == opWrite:
			// A write completes when the peer's adapter has the data, which
			// may not be in memory yet. It is there before a later read ends.
			c.push(r.work, held{})
			r.work = newWork(opRead, s.fenceBytes(), s.inboxKey, c.fence)
		case r.packet != nil && len(r.packet.Data) <= c.qp.inline:
			r.work.flags |= flagInline
			s.inlined = append(s.inlined, r.packet)
			r.packet = nil
		}
		c.push(r.work, r.held)
		holding = holding || r.packet != nil
		// A long chain frees its first packets while the rest are sent.
		if r.transfer != nil || c.quiet >= maxOwn {
			c.signal()
			holding = false
		}
	}
	if holding || c.quiet > s.room.maxQuiet() {
		c.signal()
	}
	c.backlog = slices.Delete(c.backlog, 0, staged)
	return len(c.backlog) > 0
}

func (c *conn) push(w work, h held) {
	address(&w, c.qp, uint64(c.Rank())<<32|uint64(c.next))
	c.s.work = append(c.s.work, w)
	c.s.room.move(c.depth(), c.depth()+1)
	c.posted[c.next%sendDepth] = h
	c.next++
	c.quiet++
}

// signal asks for the completion of the request pushed last.
func (c *conn) signal() {
	c.s.work[len(c.s.work)-1].flags |= flagSignaled
	c.quiet = 0
}

// complete frees the requests up to the given one. After a failure it leaves
// them all to abort.
func (c *conn) complete(number uint32, wc *completion) {
	if wc.status != 0 {
		c.Shut(statusError(wc))
		c.failed = true
	}
	if c.failed {
		return
	}
	before := c.depth()
	for ; c.done != number+1; c.done++ {
		h := &c.posted[c.done%sendDepth]
		if h.packet != nil {
			h.packet.Release()
		}
		if h.transfer != nil {
			h.transfer.End(nil)
		}
	}
	c.s.room.move(before, c.depth())
}

// abort destroys the queue pair, which was halted by Shut. That ends the
// device's use of every buffer, whatever it has reported.
func (c *conn) abort() bool {
	s := c.s
	s.warn(c.qp.destroy())
	c.destroyed, c.failed = true, true
	s.retired += s.room.borrowed(c.depth())
	for ; c.done != c.next; c.done++ {
		c.backlog = append(c.backlog, request{held: c.posted[c.done%sendDepth]})
	}
	for _, r := range c.backlog {
		if r.packet != nil {
			r.packet.Release()
		}
	}
	c.backlog = nil
	return true
}
