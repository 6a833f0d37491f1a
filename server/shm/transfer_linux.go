package shm

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

const (
	maxTransfer = 8 << 20
	// inPieces is the size from which a transfer makes up for its handshake.
	inPieces = 192 << 10
	// maxOpen bounds a connection's open transfers.
	maxOpen = 64
	// minAttach is the size below which a put or get is faster in a frame.
	minAttach = 16 << 10
	// From these sizes on, help pays for cross-memory attach and for a plain copy.
	helpFrom   = 16 << 10
	helpMapped = 128 << 10
	// headStart is about what an owner copies while its helper hears of the job and
	// reports back. The last chunk is shorter by that.
	headStart = 32 << 10
	// pollBytes bounds what a connection copies in one Poll, but for one chunk.
	pollBytes = 1 << 20
	// A transfer is cut into at most maxChunks. More would share the work more
	// evenly, but each costs a system call.
	maxChunks = 8
	// aliveFor is how long a process ID is trusted without a look at the peer's
	// socket: far less than it takes for one to be reused.
	aliveFor = 5 * time.Millisecond
	// recallTime bounds the wait of Close for a chunk that the peer is copying.
	recallTime = time.Second
)

var errUnreachable = errors.New("shm: the peer's memory cannot be reached")

// A job shows a transfer to the peer, so that it can help. The owner takes
// chunks from the front and the helper from the back, so nobody waits for a peer
// that is busy with something else.
type job struct {
	// state holds a generation and the range of unclaimed chunks. The owner
	// changes the other fields only while that is empty, and starts a new
	// generation, so a helper whose claim succeeds has read them whole.
	state atomic.Uint64
	// The transfer: n bytes in chunks, at the owner's location and at an offset
	// in the helper's memory with a slot.
	address, segment, offset atomic.Uint64
	slot, slotOffset         atomic.Uint64
	// shape holds n, the size of a chunk and, in its top two bits, the helper's task.
	shape atomic.Uint64
	// helped counts the chunks that the helper has copied directly, plus helpFailed
	// for each that it could not.
	helped atomic.Uint64
	_      [apart - 64]byte
}

const helpFailed = 1 << 16

// The tasks of a helper.
const (
	helpRead = iota
	helpWrite
	helpRelay
)

// claimFirst takes up to n chunks from the front of a job in state, and returns
// the first and their number, which is zero if the state has changed.
func (j *job) claimFirst(state uint64, n int) (first, taken int) {
	first = int(uint16(state >> 16))
	if n = min(n, int(uint16(state))-first); !j.state.CompareAndSwap(state, state+uint64(n)<<16) {
		return 0, 0
	}
	return first, n
}

// claimLast takes the last chunk of a job in state, unless that has changed.
func (j *job) claimLast(state uint64) (chunk int, ok bool) {
	return int(uint16(state)) - 1, j.state.CompareAndSwap(state, state-1)
}

func unclaimed(state uint64) bool { return uint16(state>>16) < uint16(state) }

// A transfer is an open read or write.
type transfer struct {
	id     uint64
	local  []byte
	remote location
	write  bool
	err    error
	// job is nil, or in mine.jobs at slot, where it started in state. Of its chunks
	// this side took taken, and pieces came through the ring.
	job                          *job
	state                        uint64
	slot                         int
	chunk, chunks, taken, pieces int
	relayed                      bool
	// way is set if it is to be told how long this took since begunAt.
	way     *way
	begunAt time.Duration
	// begunPos is how far the ring had been read by then.
	begunPos uint64
}

// Transfer implements [server.Conn].
func (c *conn) Transfer(t *server.Transfer) bool {
	if len(c.transfers) == maxOpen || c.cause != nil {
		return false
	}
	n := len(t.Local)
	c.transfers = append(c.transfers, transfer{id: t.ID, local: t.Local, write: t.Op == server.Write, chunk: n, chunks: 1})
	x := &c.transfers[len(c.transfers)-1]
	slot, at, ok := parseKey(t.Key)
	if x.remote = at.plus(t.Offset); !ok {
		x.err = errUnreachable
	} else if n >= helpFrom && c.usedJobs != 1<<jobSlots-1 {
		c.share(x, t, slot)
	}
	c.heat()
	c.touch()
	return true
}

// share asks the peer to help with x, if that is likely to pay.
func (c *conn) share(x *transfer, t *server.Transfer, slot uint64) {
	n, mapped := len(x.local), x.remote.segment != 0
	if !x.write && c.theirs.parked.Load() == 0 {
		w := c.wayFor(n, mapped, t.PeerBusy)
		timed := false
		if x.relayed, timed = w.next(); timed {
			x.way = w
		}
		x.begunAt, x.begunPos = await.Now(), c.in.pos
	}
	if x.relayed {
		c.show(x, helpRelay, pieceSize(n), location{}, slot, t.Offset)
		return
	}
	m, mine := t.Memory.(*memory)
	if !mine || t.PeerBusy || mapped && n < helpMapped {
		return
	}
	if here, reachable := m.locate(t.Local, c); reachable {
		chunks, task := min(max(n/(128<<10), 2), maxChunks), helpWrite
		if len(c.transfers) > 1 { // in a stream, each side takes whole transfers
			chunks = max(n/pollBytes, 1)
		}
		if x.write {
			task = helpRead
		}
		c.show(x, task, ((n+min(headStart, n/4)+chunks-1)/chunks+page-1)&^(page-1), here, slot, t.Offset)
	}
}

// show makes a job of x, unless the peer cannot be told.
func (c *conn) show(x *transfer, task, chunk int, here location, slot, offset uint64) {
	w, refused := &c.out, c.refused
	room := w.room >= headerSize || c.makeRoom(0)
	if c.refused = refused; !room {
		x.relayed, x.way = false, nil
		return
	}
	n := len(x.local)
	x.chunk, x.chunks = chunk, (n+chunk-1)/chunk
	x.slot = bits.TrailingZeros16(^c.usedJobs)
	c.usedJobs |= 1 << x.slot
	c.generation++
	j := &c.mine.jobs[x.slot]
	x.job, x.state = j, uint64(c.generation)<<32|uint64(x.chunks)
	fastmem.Publish(&j.address, here.address)
	fastmem.Publish(&j.segment, here.segment)
	fastmem.Publish(&j.offset, here.offset)
	fastmem.Publish(&j.slot, slot)
	fastmem.Publish(&j.slotOffset, offset)
	fastmem.Publish(&j.shape, uint64(task)<<62|uint64(chunk)<<32|uint64(n))
	fastmem.Publish(&j.helped, 0)
	fastmem.Publish(&j.state, x.state)
	c.commit(w.claim(w.offset(), w.offset()+headerSize), 0, helpCode, uint64(x.slot))
}

// move copies between local and the peer's memory.
func (c *conn) move(local []byte, remote location, write bool) error {
	if _, mem := c.view(remote, len(local)); mem != nil {
		if write {
			c.mover.Copy(mem, local)
		} else {
			c.mover.Copy(local, mem)
		}
		return nil
	}
	if c.pid == 0 {
		return errUnreachable
	}
	if now := await.Now(); now-c.aliveAt > aliveFor {
		if c.hungUp() {
			return server.ErrHangUp
		}
		c.aliveAt = now
	}
	return attach(c.pid, local, remote.address, write)
}

// next claims more of x for this side, and returns its place and its bytes, or nil.
func (x *transfer) next() (from int, part []byte) {
	first, n := x.taken, x.chunks-x.taken
	if x.job != nil {
		most := 1
		if x.relayed {
			most = pollBytes / x.chunk
		}
		for n = 0; n == 0; {
			state := x.job.state.Load()
			if !unclaimed(state) {
				return 0, nil
			}
			first, n = x.job.claimFirst(state, most)
		}
	}
	if n == 0 {
		return 0, nil
	}
	x.taken += n
	return first * x.chunk, x.local[first*x.chunk : min((first+n)*x.chunk, len(x.local))]
}

// helped reports whether the peer has finished all the chunks that this side
// did not take. One that relays touches nothing here, so a failure need not wait.
func (x *transfer) helped() bool {
	if x.relayed {
		return x.taken+x.pieces == x.chunks || x.err != nil
	}
	return x.taken == x.chunks || x.job != nil && int(x.job.helped.Load()%helpFailed) == x.chunks-x.taken
}

// advance copies this side's chunks, and ends the transfers that are whole.
func (c *conn) advance(ev *server.Events) {
	budget := pollBytes
	kept := c.transfers[:0]
	for i := range c.transfers {
		x := &c.transfers[i]
		if x.err == nil {
			x.err = c.cause
		}
		for x.err != nil || budget > 0 && (!x.relayed || c.impatient(x)) {
			from, part := x.next()
			if part == nil {
				break
			}
			if x.err == nil {
				x.err = c.move(part, x.remote.plus(uint64(from)), x.write)
				budget -= max(len(part), pollBytes/8)
			}
		}
		if x.helped() || c.cause != nil && c.hungUp() {
			ev.Done = append(ev.Done, server.Done{ID: x.id, Err: c.conclude(x)})
		} else {
			kept = append(kept, *x)
		}
	}
	clear(c.transfers[len(kept):])
	c.transfers = kept
}

func (c *conn) conclude(x *transfer) error {
	if x.begunAt != 0 {
		now := await.Now()
		if x.way != nil {
			x.way.done(x.relayed, len(x.local), now-max(x.begunAt, c.endedAt))
		}
		c.endedAt = now
	}
	if x.job != nil {
		c.usedJobs &^= 1 << x.slot
		if x.err == nil && !x.relayed && x.taken < x.chunks && x.job.helped.Load() >= helpFailed {
			x.err = c.move(x.local, x.remote, x.write)
		}
	}
	if x.err == nil && c.theirs.closed.Load() != 0 { // it may have reused its buffer
		return server.ErrHangUp
	}
	return x.err
}

// transfersReady reports whether advance has anything to do.
func (c *conn) transfersReady() bool {
	return slices.ContainsFunc(c.transfers, func(x transfer) bool {
		return x.job == nil || unclaimed(x.job.state.Load()) || x.helped()
	})
}

// recall withdraws all jobs, and waits a while for chunks that the peer has begun.
func (c *conn) recall() {
	deadline := await.Now() + recallTime
	for i := range c.transfers {
		x := &c.transfers[i]
		for _, part := x.next(); part != nil; _, part = x.next() {
			continue
		}
		for !x.relayed && !x.helped() && !c.hungUp() && await.Now() < deadline {
			time.Sleep(50 * time.Microsecond)
		}
	}
}

// help copies chunks of the peer's jobs.
func (c *conn) help() {
	for budget := pollBytes; c.offered != 0 && budget > 0; {
		slot := bits.Len16(cmp.Or(c.offered&c.round, c.offered)) - 1
		j := &c.theirs.jobs[slot]
		state := j.state.Load()
		if !unclaimed(state) || c.cause != nil {
			c.offered &^= 1 << slot
			continue
		}
		there, shape := location{j.address.Load(), j.segment.Load(), j.offset.Load()}, j.shape.Load()
		local := c.srv.registered(j.slot.Load(), j.slotOffset.Load(), int(uint32(shape)))
		task, chunk := shape>>62, int(shape<<2>>34)
		if task == helpRelay {
			c.round = cmp.Or(c.offered&c.round, c.offered)
			if local == nil || chunk > maxFrame { // the owner will find that out
				c.offered &^= 1 << slot
			} else if !c.relay(j, slot, state, local, chunk) {
				return
			}
			c.busy = true
			budget -= max(chunk, page) * (pollBytes / relayBytes)
			continue
		}
		i, ok := j.claimLast(state)
		if !ok {
			continue
		}
		result := uint64(1)
		from := i * chunk
		if from >= len(local) || c.move(local[from:min(from+chunk, len(local))], there.plus(uint64(from)), task == helpWrite) != nil {
			result += helpFailed
		}
		j.helped.Add(result)
		c.notify()
		c.busy = true
		budget -= max(chunk, pollBytes/8)
	}
}

// registered returns n bytes at an offset in the memory with a slot, or nil.
func (s *shm) registered(slot, offset uint64, n int) []byte {
	if slot >= uint64(len(s.memories)) {
		return nil
	}
	buf := s.memories[slot].buf
	if offset > uint64(len(buf)) || uint64(n) > uint64(len(buf))-offset {
		return nil
	}
	return buf[offset:][:n]
}
