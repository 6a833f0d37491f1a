package shm

import (
	"time"

	"github.com/golci/golci/internal/await"
)

// A read is either direct, or relayed: its helper writes the chunks into the ring
// as pieces, and its owner copies them out. That is two copies, but they overlap,
// need no system call, and leave each buffer in its own core's cache. Where the
// cores are far apart, taking written lines from the other costs more than that.
const (
	// patience is how long an owner waits for a piece before it reads directly.
	patience = 15 * time.Microsecond
	// relayBytes bounds what a helper relays in one Poll.
	relayBytes = 128 << 10
)

// pieceSize returns the chunk of a relayed read of n bytes. Small ones overlap
// more, but each ends with a fence.
func pieceSize(n int) int {
	if n < relayBytes {
		return 16 << 10
	}
	return 32 << 10
}

// relay writes the last unclaimed chunk of a job, of local, into the ring. It
// reports false if there is no room. A quarter of the ring is kept for frames.
func (c *conn) relay(j *job, slot int, state uint64, local []byte, chunk int) bool {
	w := &c.out
	spare := uint64(chunk + len(w.ring)/4)
	if w.limit-w.pos < spare || w.room < uint64(chunk+2*apart) {
		if !c.makeRoom(chunk) || w.limit-w.pos < spare {
			c.refused = true
			return false
		}
	}
	if i, ok := j.claimLast(state); ok {
		piece := local[min(i*chunk, len(local)):min((i+1)*chunk, len(local))]
		at := w.offset()
		start, end := layout(at, len(piece))
		h := w.claim(at, end)
		c.store(w.ring[start:], piece)
		c.commit(h, uint32(len(piece)), pieceCode, pieceTag(state, slot, i))
		c.notify()
	}
	return true
}

// pieceTag names a chunk of one generation of a job.
func pieceTag(state uint64, slot, chunk int) uint64 {
	return state>>32<<32 | uint64(slot)<<16 | uint64(chunk)
}

// impatient reports whether the peer seems not to be relaying x. What is unread
// may hold a piece, unless a whole ring has had none: frames can keep it too full.
func (c *conn) impatient(x *transfer) bool {
	return x.taken+x.pieces < x.chunks && await.Now()-max(x.begunAt, c.relayedAt) > patience &&
		(!c.readable() || c.in.pos-max(x.begunPos, c.relayedPos) > uint64(len(c.in.ring)))
}

// onPiece takes a piece, unless its transfer has failed.
func (c *conn) onPiece(tag uint64, piece []byte) {
	i := int(uint16(tag))
	for k := range c.transfers {
		if x := &c.transfers[k]; x.relayed && tag == pieceTag(x.state, x.slot, i) {
			if from := i * x.chunk; i >= x.chunks || len(piece) != min(x.chunk, len(x.local)-from) {
				c.fail(errCorrupt)
			} else {
				copy(x.local[from:], piece)
				x.pieces++
			}
			c.relayedAt, c.relayedPos = await.Now(), c.in.pos
			return
		}
	}
}
