package shm

import (
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

// A baton is a buffer for one frame, which only the side that last read it may
// write. Each side starts with one, so that an exchange uses both.
type baton struct {
	mem []byte
	// body is where its frame is copied, since the reply overwrites it.
	body []byte
}

// pass sends a frame in the baton that came last.
func (c *conn) pass(head uint32, tag uint64, body []byte) {
	c.held--
	mem := c.batons[c.held].mem
	copy(mem[headerSize:], body)
	c.commit(headerAt(mem, 0), head, uint16(len(body))|c.side<<batonSide, tag)
}

// returned reports whether the peer wrote the header word of a baton.
func (c *conn) returned(word uint64) bool {
	_, code, _ := unpack(word)
	return code>>batonSide != c.side
}

// catch reports the next frame if it is in a baton, which this side then holds.
func (c *conn) catch(ev *server.Events) bool {
	for i := c.held; i < batons; i++ {
		b := &c.batons[i]
		h := headerAt(b.mem, 0)
		if TuneOwnPoll != 0 {
			fastmem.Own(b.mem[:TuneOwnPoll])
		}
		word := h.word.Load()
		head, code, seq := unpack(word)
		if seq != c.in.seq || !c.returned(word) {
			continue
		}
		n := min(int(code&^(1<<batonSide)), maxBaton)
		if headerSize+n > fastmem.Line {
			fastmem.Own(b.mem[fastmem.Line : headerSize+n])
		}
		copy(b.body[:n], b.mem[headerSize:])
		c.report(ev, head, h.tag, b.body[:n:n])
		if i != c.held {
			c.batons[0], c.batons[1] = c.batons[1], c.batons[0]
		}
		c.held++
		c.in.seq++
		return true
	}
	return false
}
