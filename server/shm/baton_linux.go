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

// A pacer keeps a side from looking for a reply too early. Each look takes the
// baton's cache line away from the peer, who is about to write it, and then the
// line makes three trips in place of one. A look takes about two fifths of a round
// trip, so it is due after three fifths of the time that replies have been taking.
type pacer struct {
	// due is the tick at which to look, or zero.
	due      int64
	passedAt int64
	wait     int64
	passes   uint8
}

const (
	// maxWait is a fraction of a microsecond, in ticks.
	maxWait = 1600
	// paceEvery is the number of passes from one measurement to the next.
	paceEvery = 8
)

func (p *pacer) passed() {
	p.passedAt = fastmem.Ticks()
	if p.passes++; p.wait > 0 {
		p.due = p.passedAt + p.wait
	}
}

// early reports whether it is too soon to look. It needs no clock that is right.
func (p *pacer) early() bool {
	if left := p.due - fastmem.Ticks(); left > 0 && left <= maxWait {
		return true
	}
	p.due = 0
	return false
}

func (p *pacer) caught(echo bool) {
	if !echo {
		p.wait, p.passes = 0, 0
	} else if p.passes >= paceEvery {
		p.passes = 0
		wait := (fastmem.Ticks() - p.passedAt) * 3 / 5
		if wait < 0 || wait > maxWait { // that was no mere reply
			wait = 0
		}
		p.wait = min(wait, p.wait+(wait-p.wait)/4) // down at once, up by degrees
	}
}

// pass sends a frame in the baton that came last.
func (c *conn) pass(head uint32, tag uint64, body []byte) {
	c.held--
	mem := c.batons[c.held].mem
	copy(mem[headerSize:], body)
	c.commit(headerAt(mem, 0), head, uint16(len(body))|c.side<<batonSide, tag)
	if c.echo {
		c.pacer.passed()
	}
	c.short = headerSize+len(body) <= fastmem.Line
}

// returned reports whether the peer wrote the header word of a baton.
func (c *conn) returned(word uint64) bool {
	_, code, _ := unpack(word)
	return code>>batonSide != c.side
}

// catch reports the next frame if it is in a baton, which this side then holds.
// Unless thorough, it leaves alone a baton that is unlikely to be the one.
func (c *conn) catch(ev *server.Events, thorough bool) bool {
	if c.pacer.due != 0 && c.pacer.early() {
		return false
	}
	// batons[c.held] is the one that this side passed last.
	likely := batons - 1
	if c.echo {
		likely = c.held
	}
	if c.short && c.echo {
		fastmem.Own(c.batons[likely].mem[:1]) // the reply to the reply goes there
	}
	if c.looks++; c.take(ev, likely) {
		return true
	}
	return c.held == 0 && (thorough || c.echo || c.looks%8 == 0) && c.take(ev, 1-likely)
}

func (c *conn) take(ev *server.Events, i int) bool {
	b := &c.batons[i]
	h := headerAt(b.mem, 0)
	word := h.word.Load()
	head, code, seq := unpack(word)
	if seq != c.in.seq || !c.returned(word) {
		return false
	}
	n := min(int(code&^(1<<batonSide)), maxBaton)
	if headerSize+n > fastmem.Line {
		fastmem.Own(b.mem[fastmem.Line : headerSize+n])
	}
	copy(b.body[:n], b.mem[headerSize:])
	c.report(ev, head, h.tag, b.body[:n:n])
	if c.echo = i == c.held; !c.echo {
		c.batons[0], c.batons[1] = c.batons[1], c.batons[0]
	}
	c.held++
	c.in.seq++
	c.pacer.caught(c.echo)
	return true
}
