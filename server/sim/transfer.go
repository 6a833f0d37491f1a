package sim

import "github.com/golci/golci/server"

// A transfer is an open [server.Transfer].
type transfer struct {
	op     server.Op
	id     uint64
	local  []byte
	memory *memory
	remote key
	offset uint64
	token  uint64

	flushed bool
	copied  int
	wait    int  // Polls before its next step
	ended   bool // only its Done is left
	err     error
}

func (c *conn) Transfer(t *server.Transfer) bool {
	c.enter()
	defer c.leave()
	c.mustBeStarted()
	e, open := c.endpoint, c.checked(t)
	if t.Op != server.Receive && c.moving >= e.link.QueueTransfers || !c.admit() {
		return false
	}
	if t.Op == server.Receive {
		e.tokens[t.Token] = struct{}{}
	} else {
		c.moving++
	}
	open.memory.users++
	open.wait = c.dice.delay(e.faults)
	c.transfers = append(c.transfers, open)
	return true
}

// checked returns t as a transfer, if it keeps the contract.
func (c *conn) checked(t *server.Transfer) transfer {
	e := c.endpoint
	m, _ := t.Memory.(*memory)
	needs := server.Tokens
	if t.Op == server.Read || t.Op == server.Write {
		needs = server.RMA
	}
	_, tokenOpen := e.tokens[t.Token]
	switch {
	case t.Op > server.Receive || e.link.Bulk != needs:
		misuse("the connection does not offer transfers of op %d", t.Op)
	case len(t.Local) == 0 || len(t.Local) > e.link.MaxTransfer:
		misuse("a transfer of %d bytes is empty or exceeds MaxTransfer", len(t.Local))
	case m == nil || m.endpoint != e || m.closed:
		misuse("a transfer's Memory is closed, or not of this server")
	case !m.contains(t.Local):
		misuse("a transfer's Local lies outside its Memory")
	case (t.Op == server.Read || t.Op == server.Receive) && m.access&server.LocalWrite == 0:
		misuse("a transfer writes Memory that lacks LocalWrite")
	case needs == server.Tokens && t.Token>>server.TokenBits != 0:
		misuse("token %#x is too wide", t.Token)
	case t.Op == server.Receive && tokenOpen:
		misuse("token %#x is in use", t.Token)
	}
	open := transfer{op: t.Op, id: t.ID, local: t.Local, memory: m, offset: t.Offset, token: t.Token}
	if needs == server.RMA {
		open.remote = c.parseKey(t.Key)
	}
	return open
}

// flushTransfers starts the staged transfers, and reports whether any needs a Poll.
func (c *conn) flushTransfers() (pending bool) {
	for i := range c.transfers {
		t := &c.transfers[i]
		t.flushed = true
		pending = pending || t.op != server.Receive && !t.ended
	}
	if pending {
		c.endpoint.notify(c)
	}
	return pending
}

// pollTransfers takes each transfer a step further, and reports whether any
// needs another Poll.
func (c *conn) pollTransfers(ev *server.Events) (more bool) {
	left := c.transfers[:0]
	for i := range c.transfers {
		t := &c.transfers[i]
		switch {
		case t.ended:
		case c.shut != nil:
			c.end(t, c.shut)
		case t.op != server.Receive && t.wait == 0:
			c.advance(t)
		}
		if t.ended && t.wait == 0 {
			ev.Done = append(ev.Done, server.Done{ID: t.id, Err: t.err})
			c.release(t)
			continue
		}
		t.wait = max(t.wait-1, 0)
		more = more || t.ended || t.op != server.Receive
		left = append(left, *t)
	}
	clear(c.transfers[len(left):])
	c.transfers = left
	return more
}

func (c *conn) end(t *transfer, err error) {
	t.ended, t.err, t.wait = true, err, c.dice.delay(c.endpoint.faults)
}

func (c *conn) release(t *transfer) {
	t.memory.users--
	if t.op == server.Receive {
		delete(c.endpoint.tokens, t.token)
	} else {
		c.moving--
	}
}

// advance copies some or all of what is left of a Read, Write or Send.
func (c *conn) advance(t *transfer) {
	if c.isCut || c.far.shut != nil {
		c.end(t, server.ErrHangUp)
		return
	}
	faults, from, n := c.endpoint.faults, t.copied, len(t.local)-t.copied
	var err error
	if from == 0 && c.dice.roll(faults.FailTransfer) {
		n, err = n/2, ErrInjected
	} else if c.dice.roll(faults.Partial) {
		n = 1 + c.dice.below(n)
	}
	t.copied += n
	ends := err != nil || t.copied == len(t.local)
	if t.op != server.Send {
		c.far.endpoint.access(t, from)
	} else {
		r := c.far.receiveFor(t)
		copy(r.local[from:], t.local[from:t.copied])
		if ends {
			c.far.end(r, err)
			c.far.endpoint.notify(c.far)
		}
	}
	if ends {
		c.end(t, err)
	}
}

func (c *conn) receiveFor(send *transfer) *transfer {
	for i := range c.transfers {
		r := &c.transfers[i]
		if r.op == server.Receive && r.token == send.token && r.flushed && !r.ended {
			if len(r.local) != len(send.local) {
				misuse("a Send of %d bytes met a Receive of %d", len(send.local), len(r.local))
			}
			return r
		}
	}
	misuse("a Send found no flushed Receive with token %#x", send.token)
	return nil
}
