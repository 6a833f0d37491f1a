package shm

import (
	"slices"

	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

const (
	// pollFrames bounds the frames that one connection adds to a Poll. A reader
	// that takes few at a time keeps clear of the lines that are being written.
	pollFrames = 16
	fetchAhead = 2 << 10
	// A body has lines of its own from alignFrom bytes on, and may be written
	// with streaming stores from streamFrom on.
	alignFrom  = 1 << 10
	streamFrom = 2 << 10
	// From bulkFrom bytes on, the fence after streaming stores counts for little.
	bulkFrom       = 8 << 10
	streamHandicap = 1.1
	// ownAhead is how far beyond its next few records a writer asks for lines.
	ownAhead = 4 * fastmem.Line
)

// A writer appends records to a ring. The word after its last record is always
// zero, and is zeroed before that record is published, so old payload is never
// taken for a header.
type writer struct {
	ring []byte
	// pos counts the bytes written. It may reach limit, by the reader's last word.
	pos, limit uint64
	// room is how much more fits before limit and the end of the ring, with a
	// header to follow.
	room uint64
	// owned is the position at which to ask for lines again.
	owned uint64
	seq   uint16
}

// A reader takes records from a ring.
type reader struct {
	ring []byte
	// pos counts the bytes read, of which published are known to the writer.
	pos, published uint64
	seq            uint16
}

// layout returns where the body of a record that starts at offset lies, and
// where the record ends. Large bodies have lines of their own.
func layout(offset, n int) (body, end int) {
	if n < alignFrom {
		return offset + headerSize, offset + headerSize + (n+7)&^7
	}
	body = (offset + headerSize + fastmem.Line - 1) &^ (fastmem.Line - 1)
	return body, body + (n+fastmem.Line-1)&^(fastmem.Line-1)
}

// Send implements [server.Conn].
func (c *conn) Send(head uint32, tag uint64, body []byte) bool {
	if c.cause != nil {
		return false
	}
	if c.held > 0 && len(body) <= maxBaton {
		c.pass(head, tag, body)
		c.touch()
		return true
	}
	w := &c.out
	at := w.offset()
	start, end := layout(at, len(body))
	if uint64(end-at) > w.room {
		return c.makeRoom(len(body)) && c.Send(head, tag, body)
	}
	h := w.claim(at, end)
	if len(body) >= streamFrom {
		w.ownEnd(len(body))
		c.store(w.ring[start:], body)
		c.commit(h, head, uint16(len(body)+1), tag)
	} else {
		copy(w.ring[start:end], body)
		if c.commit(h, head, uint16(len(body)+1), tag); w.pos >= w.owned {
			w.own(len(body))
		}
	}
	c.touch()
	return true
}

// store writes a large body into the ring.
func (c *conn) store(dst, body []byte) {
	c.copiers[min(len(body)/bulkFrom, 1)].Give(dst, body, streamHandicap)
}

func (w *writer) offset() int { return int(w.pos) & (len(w.ring) - 1) }

// claim takes the ring from at to end, for which there is room, as the next record.
func (w *writer) claim(at, end int) *header {
	ring := w.ring
	w.pos += uint64(end - at)
	w.room -= uint64(end - at)
	fastmem.Publish(&headerAt(ring, end).word, 0)
	return headerAt(ring, at)
}

func (c *conn) commit(h *header, head uint32, code uint16, tag uint64) {
	seq := c.out.seq
	c.out.seq, h.tag = seq+1, tag
	fastmem.Publish(&h.word, pack(head, code, seq))
}

// own asks for the lines that the next records will fill, so that no store,
// and so no fence, has to wait for the reader's cache.
func (w *writer) own(n int) {
	w.owned = w.pos&^(fastmem.Line-1) + fastmem.Line
	span := ownAhead + 3*n
	if at := int(w.owned) & (len(w.ring) - 1); w.owned+uint64(span) <= w.limit {
		fastmem.Own(w.ring[at:min(at+span, len(w.ring))])
	}
}

// ownEnd asks for the lines that even a streamed record writes in the ordinary way,
// if the next is as long as this one: its last, and that of the header after it.
func (w *writer) ownEnd(n int) {
	if _, end := layout(w.offset(), n); uint64(end-w.offset()) <= w.room {
		fastmem.Own(w.ring[end-min(n%fastmem.Line, 1)*fastmem.Line : end+1])
	}
}

// writeLimit returns how far the ring may be written. It leaves a line unused, so
// that the largest ring and both batons hold no two frames with the same number.
func (c *conn) writeLimit() uint64 {
	return c.theirs.read.Load() + uint64(len(c.out.ring)) - fastmem.Line
}

// makeRoom reports whether a record with n bytes of body fits, and wraps if it
// fits only at the start.
func (c *conn) makeRoom(n int) bool {
	w := &c.out
	at := w.offset()
	_, end := layout(at, n)
	wrap := end+headerSize > len(w.ring)
	if wrap {
		_, end = layout(0, n)
		end += len(w.ring)
	}
	w.limit = c.writeLimit()
	if c.refused = w.pos+uint64(end-at+headerSize) > w.limit; c.refused {
		c.heat()
		return false
	}
	if wrap {
		fastmem.Publish(&headerAt(w.ring, 0).word, 0)
		c.commit(headerAt(w.ring, at), 0, wrapCode, 0)
		w.pos += uint64(len(w.ring) - at)
	}
	w.room = min(w.limit-w.pos, uint64(len(w.ring)-w.offset())) - headerSize
	return true
}

// release tells the writer, now and then, that what the last Poll reported may
// be overwritten. A writer without room has far more than that outstanding.
func (c *conn) release() {
	if c.in.pos-c.in.published >= uint64(len(c.in.ring))/8 {
		c.publishRead()
	}
}

func (c *conn) publishRead() {
	c.in.published = c.in.pos
	fastmem.Publish(&c.mine.read, c.in.pos)
	c.notify()
}

// read reports up to limit frames that have come, and whether there were any.
func (c *conn) read(ev *server.Events, limit uint16) bool {
	r := &c.in
	from := r.pos
	ring, first, stop := r.ring, r.seq, r.pos+uint64(len(r.ring)/8)
	for r.seq-first < limit && r.pos < stop {
		at := int(r.pos) & (len(ring) - 1)
		h := headerAt(ring, at)
		head, code, seq := unpack(h.word.Load())
		if code == 0 || seq != r.seq {
			if c.held < batons && c.catch(ev, !ev.Waiting || code != 0) {
				continue
			}
			break
		}
		if code >= pieceCode {
			r.seq++
			c.onMark(h, at, head, code)
			limit++
			continue
		}
		had := len(ev.Frames)
		ev.Frames = slices.Grow(ev.Frames, int(limit))
		n := r.records(ev.Frames[had:had+int(limit-(r.seq-first))], c.peer, int(stop-r.pos))
		if ev.Frames = ev.Frames[:had+n]; n == 0 {
			c.fail(errCorrupt)
			break
		}
	}
	if r.seq-first >= pollFrames { // the writer is ahead, so the next lines are free to fetch
		at := int(r.pos) & (len(ring) - 1)
		fastmem.Fetch(ring[at:min(at+min(int(r.pos-from), fetchAhead), len(ring))])
	}
	return r.seq != first
}

// records fills frames with the frames that come next in the ring, until it has
// read span bytes, and returns how many.
func (r *reader) records(frames []server.Frame, peer int32, span int) (n int) {
	ring := r.ring
	at := int(r.pos) & (len(ring) - 1)
	from, stop := at, at+span
	for ; n < len(frames) && at < stop; n++ {
		h := headerAt(ring, at)
		head, code, seq := unpack(h.word.Load())
		size := int(code - 1)
		start, end := layout(at, size)
		if size > maxFrame || seq != r.seq+uint16(n) || end+headerSize > len(ring) {
			break
		}
		f := &frames[n]
		f.Peer, f.Head, f.Tag, f.Body = peer, head, h.tag, ring[start:start+size:start+size]
		at = end
	}
	r.pos += uint64(at - from)
	r.seq += uint16(n)
	return n
}

func (c *conn) report(ev *server.Events, head uint32, tag uint64, body []byte) {
	n := len(ev.Frames)
	if n == cap(ev.Frames) {
		ev.Frames = append(ev.Frames, server.Frame{})
	}
	ev.Frames = ev.Frames[:n+1]
	f := &ev.Frames[n]
	f.Peer, f.Head, f.Tag, f.Body = c.peer, head, tag, body
}

// onMark acts on a record that is not a frame.
func (c *conn) onMark(h *header, at int, head uint32, code uint16) {
	switch r := &c.in; code {
	case wrapCode:
		r.pos += uint64(len(r.ring) - at)
	case helpCode:
		r.pos += headerSize
		c.offered |= 1 << (h.tag % jobSlots)
		c.round &^= 1 << (h.tag % jobSlots)
	case pieceCode:
		start, end := layout(at, int(head))
		if end+headerSize > len(r.ring) {
			c.fail(errCorrupt)
			return
		}
		r.pos += uint64(end - at)
		c.onPiece(h.tag, r.ring[start:][:head])
	}
}

// readable reports whether anything has come that read has not reported.
func (c *conn) readable() bool {
	r := &c.in
	_, code, _ := unpack(headerAt(r.ring, int(r.pos)&(len(r.ring)-1)).word.Load())
	for _, b := range c.batons[c.held:] {
		if c.returned(headerAt(b.mem, 0).word.Load()) {
			return true
		}
	}
	return code != 0
}
