package sim

import (
	"bytes"
	"sync"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// A pair is the two ends of a connection, under one lock.
type pair struct {
	mu    sync.Mutex
	ends  [2]conn
	dice  dice
	isCut bool // nothing more gets across
}

// A conn is a [server.Conn].
type conn struct {
	*pair
	endpoint *endpoint
	far      *conn
	peer     int
	isStaged bool // in endpoint.staged, and guarded like it
	isReady  bool // in endpoint.ready, and guarded like it

	// out holds the frames that the far end has not polled. It may poll the
	// first flushed bytes.
	out     bytes.Buffer
	flushed int
	refused bool // a Send waits for the far end to make room

	transfers []transfer
	moving    int // transfers that are open, without the Receives
	stall     int // Polls to sit out

	started bool
	lost    error // a hang-up that Poll has yet to announce
	shut    error
	down    bool
}

func newPair(a, b *endpoint) *pair {
	rankA, rankB := a.port.network.rank, b.port.network.rank
	p := &pair{dice: newDice(a.port.network.job.cfg.Seed, a.port.device, min(rankA, rankB), max(rankA, rankB))}
	p.ends[0] = conn{pair: p, endpoint: a, far: &p.ends[1], peer: rankB}
	p.ends[1] = conn{pair: p, endpoint: b, far: &p.ends[0], peer: rankA}
	return p
}

// public returns c with exactly the methods that its link offers.
func (c *conn) public() server.Conn {
	if link := c.endpoint.link; link.Mapper && link.Bulk == server.RMA {
		return mapper{c}
	}
	return c
}

func (c *conn) enter() {
	c.endpoint.enter()
	c.mu.Lock()
}

func (c *conn) leave() {
	c.mu.Unlock()
	c.endpoint.leave()
}

func (c *conn) Caps() server.Caps { return c.endpoint.link.caps() }

func (c *conn) Start() {
	c.enter()
	defer c.leave()
	if c.started {
		misuse("a Conn was started twice")
	}
	c.started = true
	c.endpoint.notify(c)
}

func (c *conn) mustBeStarted() {
	if !c.started {
		misuse("a Conn was used before Start")
	}
}

func (c *conn) mustBeDown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started && !c.down {
		misuse("rank %d was dropped before its Down", c.peer)
	}
}

// admit stages c for the next Flush, unless it is to refuse new work.
func (c *conn) admit() bool {
	e := c.endpoint
	if c.shut != nil {
		return false
	}
	if c.dice.roll(e.faults.Refuse) {
		e.notify(c) // there is room again at once
		return false
	}
	if !c.isStaged {
		c.isStaged, e.staged = true, append(e.staged, c)
	}
	return true
}

func (c *conn) Send(head uint32, tag uint64, body []byte) bool {
	c.enter()
	defer c.leave()
	c.mustBeStarted()
	link := c.endpoint.link
	if len(body) > link.MaxFrame {
		misuse("a frame of %d bytes exceeds MaxFrame, %d", len(body), link.MaxFrame)
	}
	if c.out.Len() >= link.QueueBytes {
		c.refused = true
		return false
	}
	if !c.admit() {
		return false
	}
	c.out.Grow(frames.HeaderSize + len(body))
	c.out.Write(frames.Append(c.out.AvailableBuffer(), head, tag, body))
	return true
}

// flush lets staged work go, and reports whether some has yet to get out.
func (c *conn) flush() (pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pending = c.flushTransfers()
	n := c.out.Len() - c.flushed
	if n == 0 || c.isCut || c.shut != nil {
		return pending
	}
	if c.dice.roll(c.endpoint.faults.Partial) {
		n, pending = 1+c.dice.below(n), true
	}
	c.flushed += n
	c.far.endpoint.notify(c.far)
	return pending
}

// poll reports c's events. It returns the cause of a hang-up that the owner is
// now to hear of.
func (c *conn) poll(ev *server.Events) (lost error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.endpoint
	if !c.started || c.down {
		return nil
	}
	if c.stall > 0 {
		c.stall--
		e.notify(c)
		return nil
	}
	c.stall = c.dice.delay(e.faults)
	if c.lost != nil && !e.link.OwnsSocket {
		lost = c.lost
	} else if c.shut == nil {
		c.shut = c.lost
	}
	c.lost = nil
	moreFrames, moreTransfers := c.pollFrames(ev), c.pollTransfers(ev)
	if moreFrames || moreTransfers {
		e.notify(c)
	} else if c.shut != nil {
		c.down = true
		ev.Down = append(ev.Down, server.Down{Peer: c.peer, Err: c.shut})
	}
	return lost
}

// pollFrames reports frames that have come, and whether it left any.
func (c *conn) pollFrames(ev *server.Events) (more bool) {
	far, first := c.far, len(ev.Frames)
	// Send has checked the lengths.
	ev.Frames, _, _ = frames.Parse(ev.Frames, int32(c.peer), far.out.Bytes()[:far.flushed], frames.MaxBody)
	n := len(ev.Frames) - first
	if n == 0 {
		return false
	}
	if more = c.dice.roll(c.endpoint.faults.Partial); more {
		ev.Frames = ev.Frames[:first+1+c.dice.below(n)]
	}
	for i := first; i < len(ev.Frames); i++ {
		f := &ev.Frames[i]
		f.Body = c.endpoint.lend(f.Body)
		far.flushed -= len(far.out.Next(frames.HeaderSize + len(f.Body)))
	}
	if far.refused {
		far.refused = false
		far.endpoint.notify(far)
	}
	return more
}

func (c *conn) Shut(cause error) {
	c.enter()
	defer c.leave()
	c.mustBeStarted()
	if cause == nil {
		misuse("Shut was given no cause")
	}
	if c.shut == nil {
		c.shut = cause
		c.endpoint.notify(c)
	}
}

// cut stops all traffic. Frames on their way may be lost.
func (p *pair) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isCut {
		return
	}
	p.isCut = true
	for i := range p.ends {
		if c := &p.ends[i]; !c.endpoint.link.Durable && c.endpoint.faults.Delay > 0 {
			c.flushed = p.dice.below(c.flushed + 1)
		}
	}
}

// hearLater leaves it to Poll to announce a hang-up, if it reports true.
func (c *conn) hearLater(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.endpoint
	delay := c.dice.delay(e.faults)
	if delay == 0 && !e.link.OwnsSocket {
		return false
	}
	c.lost, c.stall = cause, delay
	e.notify(c)
	return true
}
