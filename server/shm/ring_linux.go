package shm

import (
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

// pollFrames bounds the frames that one connection adds to a Poll.
const pollFrames = 64

// A writer appends records to a ring. The word after its last record is always
// zero, and is zeroed before that record is published, so old payload is never
// taken for a header.
type writer struct {
	ring []byte
	// pos counts the bytes written. It may reach limit, by the reader's last word.
	pos, limit uint64
	// owned is how far lines have been asked for ahead of pos.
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
	} else if !c.write(head, uint16(len(body)+1), tag, body) {
		return false
	}
	c.touch()
	return true
}

func (c *conn) write(head uint32, code uint16, tag uint64, body []byte) bool {
	w := &c.out
	at := int(w.pos) & (len(w.ring) - 1)
	start, end := layout(at, len(body))
	if end+headerSize > len(w.ring) || w.pos+uint64(end-at+headerSize) > w.limit {
		if !c.makeRoom(len(body)) {
			return false
		}
		at = int(w.pos) & (len(w.ring) - 1)
		start, end = layout(at, len(body))
	}
	w.pos += uint64(end - at)
	if len(body) < streamFrom {
		if w.owned < w.pos+ownAhead {
			w.own()
		}
		copy(w.ring[start:], body)
	} else {
		c.copier.copy(w.ring[start:], body)
	}
	fastmem.Publish(&headerAt(w.ring, end).word, 0)
	h := headerAt(w.ring, at)
	h.tag = tag
	fastmem.Publish(&h.word, pack(head, code, w.seq))
	w.seq++
	return true
}

// own asks for the lines that the next records will fill, so that no store,
// and so no fence, has to wait for the reader's cache.
func (w *writer) own() {
	from := max(w.owned, w.pos+fastmem.Line) &^ (fastmem.Line - 1)
	w.owned = w.pos + ownAhead + ownStep
	if at := int(from) & (len(w.ring) - 1); w.owned <= w.limit {
		fastmem.Own(w.ring[at:min(at+int(w.owned-from), len(w.ring))])
	}
}

// makeRoom reports whether a record with n bytes of body fits, and wraps if it
// fits only at the start.
func (c *conn) makeRoom(n int) bool {
	w := &c.out
	at := int(w.pos) & (len(w.ring) - 1)
	_, end := layout(at, n)
	wrap := end+headerSize > len(w.ring)
	if wrap {
		_, end = layout(0, n)
		end += len(w.ring)
	}
	w.limit = c.theirs.read.Load() + uint64(len(w.ring))
	if c.refused = w.pos+uint64(end-at+headerSize) > w.limit; c.refused {
		c.heat()
		return false
	}
	if wrap {
		fastmem.Publish(&headerAt(w.ring, 0).word, 0)
		fastmem.Publish(&headerAt(w.ring, at).word, pack(0, wrapCode, w.seq))
		w.seq++
		w.pos += uint64(len(w.ring) - at)
	}
	return true
}

// release tells the writer, now and then, that what the last Poll reported may
// be overwritten. A writer without room has far more than that outstanding.
func (c *conn) release() {
	if r := &c.in; r.pos-r.published >= uint64(len(r.ring)/8) {
		r.published = r.pos
		fastmem.Publish(&c.mine.read, r.pos)
		c.notify()
	}
}

// read reports the frames that have come, and whether there were any.
func (c *conn) read(ev *server.Events) bool {
	r := &c.in
	first, stop := r.seq, r.pos+uint64(len(r.ring)/8)
	for r.seq-first < pollFrames && r.pos < stop {
		at := int(r.pos) & (len(r.ring) - 1)
		h := headerAt(r.ring, at)
		head, code, seq := unpack(h.word.Load())
		if code == 0 || seq != r.seq {
			if c.held < batons && c.catch(ev) {
				continue
			}
			break
		}
		r.seq++
		n := int(code) - 1
		if code == wrapCode {
			r.pos += uint64(len(r.ring) - at)
			continue
		}
		if code == helpCode {
			n = 0
		}
		start, end := layout(at, n)
		if end+headerSize > len(r.ring) {
			c.fail(errCorrupt)
			break
		}
		r.pos += uint64(end - at)
		if code == helpCode {
			c.offered |= 1 << (h.tag % jobSlots)
			continue
		}
		ev.Frames = append(ev.Frames, server.Frame{Peer: c.peer, Head: head, Tag: h.tag, Body: r.ring[start : start+n : start+n]})
	}
	return r.seq != first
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
