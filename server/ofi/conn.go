//go:build ofi && linux && cgo

package ofi

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"time"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

type conn struct {
	*fabric.Peer
	s    *ofiServer
	name []byte // of the peer's endpoint
	salt uint64 // of the peer's tags
	addr C.fi_addr_t

	outgoing int  // its part of the server's
	sent     bool // a packet has gone, so the provider has connected

	hungUp  bool      // Shut was told so, perhaps after another cause
	polls   int       // calls to settled
	waiting time.Time // since the first of them
	down    bool
}

func (c *conn) Start() {
	s := c.s
	s.conns[c.Rank()] = c
	s.live++
	c.Peer.Start()
	s.noteMapping(c.name)
	err := s.fault
	if err == nil {
		c.addr, err = s.insert(c.name)
	}
	if err != nil {
		c.Peer.Shut(fmt.Errorf("ofi: connect to rank %d: %w", c.Rank(), err))
	}
}

var kinds = [...]C.uint32_t{
	server.Read: C.OP_READ, server.Write: C.OP_WRITE,
	server.Send: C.OP_SEND, server.Receive: C.OP_RECEIVE,
}

func (c *conn) Transfer(t *server.Transfer) bool {
	s := c.s
	var open *fabric.Transfer
	if t.Op == server.Receive {
		open = c.BeginReceive(t.ID)
	} else {
		open = c.Begin(t.ID)
	}
	if open == nil {
		return false
	}
	op := s.ops.get(kinds[t.Op], c, t.Local, descriptor(t.Memory.(*fabric.Region).Handle))
	switch t.Op {
	case server.Send:
		op.c.key = C.uint64_t(t.Token ^ c.salt)
	case server.Receive:
		op.c.key = C.uint64_t(t.Token ^ s.hello.Salt)
	default:
		if err := s.aim(op, t.Key, t.Offset); err != nil {
			s.ops.put(op)
			open.End(err)
			return true
		}
		op.c.flags = C.FI_COMPLETION | C.FI_DELIVERY_COMPLETE
		if s.copiesInPost(op) {
			op.c.flags = C.FI_COMPLETION // it is delivered anyway, and need not wait
		}
	}
	op.transfer = open
	s.begin(op)
	return true
}

// copiesInPost reports whether the provider does all of op when it is posted.
func (s *ofiServer) copiesInPost(op *operation) bool {
	return s.traits.shm && (op.c.kind == C.OP_READ || op.c.kind == C.OP_WRITE) && len(op.buf) > s.traits.packet
}

func (c *conn) Shut(cause error) {
	c.hungUp = c.hungUp || errors.Is(cause, server.ErrHangUp)
	c.Peer.Shut(cause)
}

const (
	// settlePolls lets the provider read what the kernel or the NIC still
	// holds, which can take several rounds that complete nothing.
	settlePolls = 64
	// deadWait is how long the last data of a peer that hung up may take.
	deadWait = 100 * time.Millisecond
)

// liveWait is how long any other peer has to end its transfers. Tests shorten it.
var liveWait = 10 * time.Second

// settled is called by each Poll after Shut, until it reports that the provider
// will not touch the buffers of c's transfers again.
//
// libfabric can cancel only a receive that has not matched. A peer that has hung
// up moves no more data, so what the provider does not report is abandoned. A
// live peer could answer at any time, and only closing the endpoint stops that.
func (c *conn) settled() bool {
	s := c.s
	if c.polls++; c.polls == 1 {
		c.waiting = time.Now()
		for op := range c.transfers {
			if op.c.kind == C.OP_RECEIVE && !s.stopped() {
				op.cancel(&s.endpoint)
			}
		}
	}
	if c.polls < settlePolls {
		return false
	}
	dead := c.hungUp || errors.Is(c.Err(), server.ErrHangUp)
	for op := range c.transfers {
		// What was copied in its post waits for nobody, though shm reports its
		// failure without saying whose it is.
		blocks := s.traits.inOrder && op.c.kind != C.OP_RECEIVE && !s.copiesInPost(op)
		switch waited := time.Since(c.waiting); {
		case s.stopped(), dead && !blocks && waited >= deadWait:
			op.transfer = nil
		case waited >= liveWait:
			s.fail(fmt.Errorf("ofi: closed the endpoint to stop the transfers of rank %d: %v", c.Rank(), c.Err())) //nolint:errorlint // it is no cause of the other peers' ends
			return false
		default:
			return false
		}
	}
	c.down = true
	s.outgoing -= c.outgoing
	s.conns[c.Rank()] = nil
	s.live--
	return true
}

// transfers yields the operations of c's open transfers.
func (c *conn) transfers(yield func(*operation) bool) {
	for _, op := range c.s.ops.all {
		if op.conn == c && op.transfer != nil && !yield(op) {
			return
		}
	}
}
