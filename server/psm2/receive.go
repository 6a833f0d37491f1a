//go:build psm2 && linux && cgo

package psm2

import (
	"fmt"
	"time"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

func (s *psmServer) slot(i int) []byte { return s.inbox[i*messageSize:][:messageSize] }

func (s *psmServer) refillInbox() {
	for _, i := range s.spent {
		s.ops = append(s.ops, newOp(opReceiveAny, 0, tag{}, s.slot(i), gotPacket.at(i)))
	}
	s.spent = s.spent[:0]
}

func (s *psmServer) receivePacket(ev *server.Events, slot int, r *result) {
	s.spent = append(s.spent, slot)
	rank := tagOf(r).rank()
	if rank >= len(s.conns) {
		return
	}
	c := s.conns[rank].Load()
	if c == nil || c.addr != r.peer {
		return
	}
	if r.error != 0 {
		c.Shut(check("psm2: receive a packet", r.error))
		return
	}
	c.account(r)
	if r.len > 0 {
		s.hub.Deliver(ev, s.slot(slot)[:r.len])
	}
}

// account takes the credits that came with a message, and owes one for it.
func (c *conn) account(r *result) {
	c.credits = min(c.credits+tagOf(r).credits(), c.window)
	if r.len > 0 {
		c.owed++
	}
	if c.owesMuch() {
		c.activate()
	}
}

// A lane keeps one receive posted for a transfer. A transfer has as many lanes
// as its sender has credits, and each lane moves on before its credit returns,
// so that every piece finds its place waiting.
type lane struct {
	index   int
	conn    *conn // nil while free
	t       *fabric.Transfer
	token   uint64
	buf     []byte
	piece   int
	request request // zero until posted, and once cancelled

	// The lanes of a transfer form a ring, and the last to leave ends it.
	prev, next *lane
}

// post starts to receive into buf.
func (c *conn) post(t *fabric.Transfer, token uint64, buf []byte) {
	var first *lane
	for n := 1; n <= c.window && len(piece(buf, n)) > 0; n++ {
		l := c.s.newLane()
		l.conn, l.t, l.token, l.buf, l.piece = c, t, token, buf, n
		if first == nil {
			first = l
		} else {
			l.prev, l.next = first.prev, first
			l.prev.next, first.prev = l, l
		}
		l.post()
	}
}

func (l *lane) post() {
	c := l.conn
	l.request = 0
	t := newTag(l.token, c.Rank(), l.piece, 0)
	c.s.ops = append(c.s.ops, newOp(opReceive, c.addr, t, piece(l.buf, l.piece), gotPiece.at(l.index)))
}

func (s *psmServer) receivePiece(l *lane, r *result) {
	c := l.conn
	if want := len(piece(l.buf, l.piece)); c.Err() == nil && int(r.len) != want {
		c.Shut(fmt.Errorf("psm2: a piece of a transfer has %d bytes in place of %d", r.len, want))
	}
	if c.Err() == nil {
		c.account(r)
		if l.piece += c.window; len(piece(l.buf, l.piece)) > 0 {
			l.post()
			return
		}
		if l.next == l {
			l.t.End(nil)
		}
	}
	s.freeLane(l)
}

func (s *psmServer) newLane() *lane {
	var l *lane
	if last := len(s.freeLanes) - 1; last >= 0 {
		l, s.freeLanes = s.freeLanes[last], s.freeLanes[:last]
	} else {
		l = &lane{index: len(s.lanes)}
		s.lanes = append(s.lanes, l)
	}
	l.prev, l.next = l, l
	return l
}

func (s *psmServer) freeLane(l *lane) {
	l.prev.next, l.next.prev = l.next, l.prev
	*l = lane{index: l.index}
	s.freeLanes = append(s.freeLanes, l)
}

// matchedGrace bounds the wait for a receive that could not be cancelled. It
// matters only on a fabric whose MTU splits a message, if the peer dies between
// the parts.
const matchedGrace = 2 * time.Second

// abort drops what waits to be sent and cancels the receives. It reports
// whether the library has given them all back.
func (c *conn) abort() bool {
	s := c.s
	for _, pk := range c.packets {
		pk.Release()
	}
	c.packets, c.sends = nil, nil

	idle := true
	for _, l := range s.lanes {
		if l.conn != c {
			continue
		}
		idle = false
		if l.request != 0 {
			s.ops = append(s.ops, op{kind: opCancel, request: l.request})
			l.request, c.cancelled = 0, time.Now()
		}
	}
	return idle || len(s.ops) == 0 && time.Since(c.cancelled) > matchedGrace
}
