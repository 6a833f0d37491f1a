package tcp

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// glance is how much to read into the buffer when a chunk is likely to come
// next, since all of a chunk that lands there has to be copied.
const glance = 2 << 10

// A reader is the receiving half of a conn.
type reader struct {
	// in is from the pool, or nil. Its first parsed bytes are lent out as
	// frames, and the others are the start of a record.
	in     []byte
	parsed int

	receives []transfer
	place    []byte // where the rest of the current chunk goes
	filling  int    // the index in receives of the owner of place
}

// read reports what has arrived, and whether more may be waiting.
func (c *conn) read(ev *server.Events) (more bool) {
	if c.in == nil {
		c.in = c.server.buffers.get()
	}
	chunkLikely := len(c.receives) > 0
	for budget := quantum; budget > 0 && len(c.in) < cap(c.in); {
		// Little is read past a large frame, since the start of the next has to move.
		end := max(batchSize, c.parsed+frames.Size(c.in[c.parsed:])+glance)
		if chunkLikely {
			end = len(c.in) + glance
		}
		room := c.in[len(c.in):min(end, cap(c.in))]
		var n int
		var errno syscall.Errno
		asked := len(c.place) + len(room)
		if len(c.place) == 0 {
			n, errno = receive(c.fd, room)
		} else {
			n, errno = receiveVector(c.fd, &vector{c.place, room})
		}
		if n == 0 {
			if errno == 0 {
				c.stopReading(server.ErrHangUp)
			} else if failed(errno) {
				c.stopReading(explain(errno))
			}
			return false
		}
		budget -= n
		c.unread -= n
		placed := min(n, len(c.place))
		c.placed(placed)
		c.in = c.in[:len(c.in)+n-placed]
		if err := c.parse(ev); err != nil {
			c.stopReading(fmt.Errorf("tcp: bad data from the peer: %w", err))
			return false
		}
		if n < asked {
			return false
		}
		if c.parsed >= batchSize/2 {
			break
		}
		chunkLikely = len(c.place) > 0
	}
	return true
}

func (c *conn) stopReading(cause error) {
	c.Shut(cause)
	c.unread = 0
}

// parse uses up the whole records in the buffer.
func (c *conn) parse(ev *server.Events) (err error) {
	for len(c.place) == 0 {
		var rest []byte
		ev.Frames, rest, err = frames.Parse(ev.Frames, int32(c.peer), c.in[c.parsed:], c.server.maxFrame)
		c.parsed = len(c.in) - len(rest)
		record, ok := frames.ParseControl(rest)
		if !ok {
			return err
		}
		if record.Kind == kindPad || record.Kind == kindReceipt && c.onReceipt(record.Tag) {
			c.parsed += frames.HeaderSize
			continue
		}
		if err := c.expect(record); err != nil {
			return err
		}
		n := copy(c.place, rest[frames.HeaderSize:])
		c.parsed += frames.HeaderSize + n
		c.placed(n)
	}
	return nil
}

// expect finds the place for the chunk that record announces.
func (c *conn) expect(record frames.Control) error {
	if record.Kind != kindChunk && record.Kind != kindLent {
		return fmt.Errorf("a record has the unknown kind %d", record.Kind)
	}
	c.filling = slices.IndexFunc(c.receives, func(t transfer) bool { return t.token == record.Tag })
	if c.filling < 0 {
		return fmt.Errorf("no receive has the token %#x", record.Tag)
	}
	t := &c.receives[c.filling]
	if record.Head == 0 || uint64(record.Head) > uint64(len(t.rest)) {
		return fmt.Errorf("a chunk of %d bytes came for a receive that lacks %d", record.Head, len(t.rest))
	}
	t.lent = record.Kind == kindLent
	c.place, t.rest = t.rest[:record.Head], t.rest[record.Head:]
	return nil
}

// placed notes that the first n bytes of place are filled.
func (c *conn) placed(n int) {
	if c.place = c.place[n:]; n == 0 || len(c.place) > 0 {
		return
	}
	c.place = nil
	if t := c.receives[c.filling]; len(t.rest) == 0 {
		done := server.Done{ID: t.id}
		if t.lent && c.wasReset() {
			done.Err = server.ErrHangUp
		} else if t.lent {
			c.receipts = append(c.receipts, t.token)
			c.stage()
			c.appendReceipts() // before any frame that follows from the Done
		}
		c.server.done = append(c.server.done, done)
		c.receives = slices.Delete(c.receives, c.filling, c.filling+1)
	}
}

// reclaim takes back the bytes that were lent out.
func (c *conn) reclaim() {
	if c.parsed == len(c.in) {
		c.server.buffers.put(c.in)
		c.in = nil
	} else if c.parsed > 0 {
		c.in = c.in[:copy(c.in, c.in[c.parsed:])]
	}
	c.parsed = 0
}
