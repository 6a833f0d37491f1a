package tcp

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// lendFrom is the size from which a transfer's pages are lent to the kernel in
// place of being copied into it. They are then in use until the peer has read
// them, so such a Send ends only with the peer's receipt.
const lendFrom = 128 << 10

// lend writes what it can of the current chunk, and of the bytes before it,
// through the server's pipe. It reports false if they have to be copied.
func (c *conn) lend() bool {
	s := c.server
	if len(c.chunk) == 0 || !c.sends[0].lent || s.piper != nil && s.piper != c || !s.pipe.open() {
		return false
	}
	c.blocked = true
	if c.written < c.cut {
		n, errno := sendMore(c.fd, c.out[c.written:c.cut])
		if c.written += n; failed(errno) {
			c.Shut(explain(errno))
		}
		if c.written < c.cut {
			return true
		}
	}
	if s.piper == nil {
		if c.piped = s.pipe.fill(c.chunk); c.piped == 0 { // memory that has no ordinary pages
			return false
		}
		s.piper = c
	}
	n, errno := s.pipe.drain(c.fd, c.piped)
	if failed(errno) {
		c.Shut(explain(errno))
	}
	if c.piped -= n; c.piped == 0 {
		s.piper, c.blocked = nil, false
	}
	if c.chunk = c.chunk[n:]; len(c.chunk) == 0 {
		c.endChunk()
	}
	c.recycle()
	return true
}

// appendReceipts adds the receipts that are owed, as far as there is room.
func (c *conn) appendReceipts() {
	if c.out == nil {
		c.out = c.server.buffers.get()
	}
	n := 0
	for ; n < len(c.receipts) && frames.Fits(c.out, 0); n++ {
		c.out = frames.AppendControl(c.out, frames.Control{Kind: kindReceipt, Tag: c.receipts[n]})
	}
	c.receipts = slices.Delete(c.receipts, 0, n)
}

// onReceipt ends the Send with a token, and reports whether there is one.
func (c *conn) onReceipt(token uint64) bool {
	i := slices.IndexFunc(c.loans, func(t transfer) bool { return t.token == token })
	if i >= 0 {
		c.server.done = append(c.server.done, server.Done{ID: c.loans[i].id})
		c.loans = slices.Delete(c.loans, i, i+1)
	}
	return i >= 0
}

// recall resets c's socket if pages are on loan, because their owner may change
// them next. The peer then distrusts what it reads.
func (c *conn) recall() {
	if len(c.loans) > 0 || len(c.sends) > 0 && c.sends[0].lent {
		reset(c.fd)
	}
	if s := c.server; s.piper == c {
		s.piper = nil
		s.pipe.close()
	}
}

// wasReset reports whether the peer may have recalled what has just been read.
func (c *conn) wasReset() bool {
	fds := [1]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds[:], 0) // with no time-out it is not interrupted
	return fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
