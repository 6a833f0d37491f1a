//go:build psm2 && linux && cgo

package psm2

import (
	"errors"
	"slices"
	"time"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

type conn struct {
	*fabric.Peer
	s            *psmServer
	id           uint64 // of the peer's endpoint
	addr         address
	sharesMemory bool
	parted       bool // addr has been freed

	// A message with a payload costs a credit, which its receiver returns
	// in the tag of a later message.
	window, credits, owed int

	active    bool             // listed in s.active
	packets   []*fabric.Packet // waiting for credits
	sends     []outgoing       // only the first is under way
	piecesDue bool             // a piece goes before the next packet

	cancelled time.Time // when abort last cancelled a receive
}

// outgoing is an open [server.Send].
type outgoing struct {
	t     *fabric.Transfer
	token uint64
	rest  []byte
	sent  int // pieces
}

var errNotOffered = errors.New("psm2: only Send and Receive are offered")

func (c *conn) Transfer(t *server.Transfer) bool {
	begin := c.Begin
	if t.Op == server.Receive {
		begin = c.BeginReceive
	}
	switch open := begin(t.ID); {
	case open == nil:
		return false
	case t.Op == server.Send:
		c.sends = append(c.sends, outgoing{t: open, token: t.Token, rest: t.Local})
		c.activate()
	case t.Op == server.Receive:
		c.post(open, t.Token, t.Local)
	default:
		open.End(errNotOffered)
	}
	return true
}

func (c *conn) activate() {
	if !c.active {
		c.active = true
		c.s.active = append(c.s.active, c)
	}
}

// stageSends turns all that credits allow into ops. The caller holds s.mu.
func (s *psmServer) stageSends() {
	for _, pk := range s.hub.Take() {
		c := s.conn(pk.Peer)
		c.packets = append(c.packets, pk)
		c.activate()
	}
	still := s.active[:0]
	for _, c := range s.active {
		if c.active = c.stage(); c.active {
			still = append(still, c)
		}
	}
	s.active = still
}

// stage reports whether anything is left that could be sent later. Packets and
// pieces take turns, so that neither starves the other.
func (c *conn) stage() (left bool) {
	if c.Err() != nil || c.parted {
		return false
	}
	staged := 0
	for ; c.credits > 0; c.credits-- {
		if (c.piecesDue || staged == len(c.packets)) && c.stagePiece() {
			c.piecesDue = false
			continue
		}
		if staged == len(c.packets) {
			break
		}
		pk := c.packets[staged]
		c.send(0, 0, pk.Data, sentPacket.at(pk.Index))
		c.piecesDue = true
		staged++
	}
	c.packets = slices.Delete(c.packets, 0, staged)
	if c.owesMuch() {
		c.send(0, 0, nil, sentCredits.at(c.Rank()))
	}
	return len(c.packets)+len(c.sends) > 0
}

// stagePiece copies out the next piece, if there is one and room for it.
func (c *conn) stagePiece() bool {
	if len(c.sends) == 0 {
		return false
	}
	pk := c.Borrow()
	if pk == nil {
		return false
	}
	o := &c.sends[0]
	pk.Data = append(pk.Data, piece(o.rest, 1)...)
	o.rest = o.rest[len(pk.Data):]
	o.sent++
	c.send(o.token, o.sent, pk.Data, sentPacket.at(pk.Index))
	if len(o.rest) == 0 {
		o.t.End(nil)
		c.sends = slices.Delete(c.sends, 0, 1)
	}
	return true
}

func (c *conn) send(token uint64, piece int, data []byte, cookie cookie) {
	t := newTag(token, c.s.opts.Rank, piece, c.owed)
	c.s.ops = append(c.s.ops, newOp(opSend, c.addr, t, data, cookie))
	c.s.queued = c.s.queued || !c.sharesMemory
	c.owed = 0
}

// owesMuch reports whether credits are worth a message of their own. Until
// then the peer has more than half of them, or has them on its way.
func (c *conn) owesMuch() bool { return 2*c.owed >= c.window }

// canSend reports whether stage would get anywhere.
func (c *conn) canSend() bool {
	return c.owesMuch() || c.credits > 0 && (len(c.packets) > 0 || len(c.sends) > 0 && c.HasRoom())
}
