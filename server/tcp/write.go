package tcp

import (
	"slices"
	"syscall"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// writeAt is the amount of gathered bytes at which Send writes by itself.
const writeAt = 48 << 10

// A writer is the sending half of a conn. What it has yet to write is
// out[written:cut], then chunk, then out[cut:].
type writer struct {
	out          []byte // from the pool, or nil
	written, cut int
	chunk        []byte // of sends[0], whose record ends at cut
	sends        []transfer
	// piped is how much of chunk is in the server's pipe. loans are the Sends that
	// await their receipts, and receipts the tokens of those owed to the peer.
	piped    int
	loans    []transfer
	receipts []uint64

	isWriter bool // in tcpServer.writers
	blocked  bool // the socket did not take all of the last write
	refused  bool // a Send waits for room
}

func (c *conn) Send(head uint32, tag uint64, body []byte) bool {
	if !c.fits(len(body)) || !c.isWriter || c.cause != nil {
		if !c.makeRoom(len(body)) {
			return false
		}
	}
	if len(c.out)+len(body) < writeAt || c.blocked || len(c.chunk) > 0 {
		c.out = frames.Append(c.out, head, tag, body)
		return true
	}
	c.pad(len(body))
	c.out = frames.AppendHeader(c.out, head, tag, len(body))
	body = c.write(body)
	c.out = append(c.out, body...)
	return true
}

// pad lengthens the next header to a cache line, if that leaves room for n bytes of
// body. The kernel would otherwise copy a page-aligned buffer to 16 bytes past the
// start of a page, which takes Zen 3 several times as long.
func (c *conn) pad(n int) {
	const records = 64/frames.HeaderSize - 1
	if frames.Fits(c.out, records*frames.HeaderSize+n) {
		for range records {
			c.out = frames.AppendControl(c.out, frames.Control{Kind: kindPad})
		}
	}
}

// fits reports whether out takes a body of n bytes. While the socket is full, a
// large one is better left where it is than copied.
func (c *conn) fits(n int) bool {
	return frames.Fits(c.out, n) && (!c.blocked || len(c.out)+n <= batchSize || len(c.out) == 0)
}

// makeRoom prepares out for a body of n bytes, if it can.
func (c *conn) makeRoom(n int) bool {
	if c.out != nil {
		c.flush()
	}
	if c.cause != nil {
		return false
	}
	c.stage()
	if c.out == nil {
		c.out = c.server.buffers.get()
	}
	if !c.fits(n) {
		c.refused = true
		return false
	}
	return true
}

// stage has the next Flush visit c.
func (c *conn) stage() {
	if c.isWriter {
		return
	}
	s := c.server
	if len(s.writers)%maxBatch == maxBatch-1 {
		s.Flush()
	}
	c.isWriter, s.writers = true, append(s.writers, c)
}

// flush writes what it can, and reports whether anything is left.
func (c *conn) flush() (pending bool) {
	for budget := quantum; c.cause == nil; {
		if len(c.receipts) > 0 {
			c.appendReceipts()
		}
		if len(c.chunk) == 0 && len(c.sends) > 0 {
			c.startChunk()
		}
		if len(c.out) == 0 && len(c.chunk) == 0 {
			c.server.buffers.put(c.out)
			c.out = nil
			break
		}
		if budget <= 0 {
			return true
		}
		budget -= len(c.out) + len(c.chunk)
		if !c.lend() {
			c.write(nil)
		}
		if c.blocked {
			return true
		}
	}
	return false
}

// startChunk puts the next piece of the first Send behind the gathered frames.
func (c *conn) startChunk() {
	if c.out == nil {
		c.out = c.server.buffers.get()
	}
	if !frames.Fits(c.out, 0) {
		return
	}
	t := &c.sends[0]
	n := min(len(t.rest), quantum)
	kind := uint8(kindChunk)
	if t.lent {
		kind = kindLent
	}
	c.pad(0)
	c.out = frames.AppendControl(c.out, frames.Control{Kind: kind, Head: uint32(n), Tag: t.token})
	c.cut, c.chunk, t.rest = len(c.out), t.rest[:n], t.rest[n:]
}

// write makes one system call for all that is waiting and then body. It
// returns the part of body that is left.
func (c *conn) write(body []byte) []byte {
	if len(c.chunk) == 0 {
		c.cut = len(c.out)
	}
	var n int
	var errno syscall.Errno
	if len(c.chunk)+len(body) == 0 {
		n, errno = send(c.fd, c.out[c.written:])
	} else {
		n, errno = sendVector(c.fd, &vector{c.out[c.written:c.cut], c.chunk, c.out[c.cut:], body})
	}
	if failed(errno) {
		c.Shut(explain(errno))
	}

	take := func(limit int) int {
		part := min(n, limit)
		n -= part
		return part
	}
	c.written += take(c.cut - c.written)
	if len(c.chunk) > 0 {
		if c.chunk = c.chunk[take(len(c.chunk)):]; len(c.chunk) == 0 {
			c.endChunk()
		}
	}
	c.written += take(len(c.out) - c.written)
	c.recycle()
	c.blocked = len(c.out)+len(c.chunk)+len(body) > n
	return body[n:]
}

// recycle empties out once all of it is written.
func (c *conn) recycle() {
	if c.written == len(c.out) {
		c.out, c.written, c.cut = c.out[:0], 0, 0
		if c.refused {
			c.refused, c.server.roomMade = false, true
		}
	}
}

func (c *conn) endChunk() {
	c.chunk = nil
	if t := c.sends[0]; len(t.rest) == 0 {
		if t.lent {
			c.loans = append(c.loans, t)
		} else {
			c.server.done = append(c.server.done, server.Done{ID: t.id})
		}
		c.sends = slices.Delete(c.sends, 0, 1)
	}
}
