package shm

import (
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
	// maxOpen bounds a connection's open transfers.
	maxOpen = 64
	// minAttach is the size below which a put or get is faster in a frame.
	minAttach = 16 << 10
	// From these sizes on, help pays for cross-memory attach and for a plain copy.
	helpFrom   = 16 << 10
	helpMapped = 128 << 10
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
	n, chunk                 atomic.Uint32
	write                    atomic.Uint32
	// helped counts the chunks that the helper is done with, plus helpFailed for
	// each that it could not copy.
	helped atomic.Uint32
	_      [apart - 64]byte
}

const helpFailed = 1 << 16

// claim takes the first or the last unclaimed chunk of a job in state, unless
// there is none or the state has changed.
func (j *job) claim(state uint64, last bool) (chunk int, ok bool) {
	lo, hi := int(uint16(state>>16)), int(uint16(state))
	switch {
	case lo >= hi:
		return 0, false
	case last:
		return hi - 1, j.state.CompareAndSwap(state, state-1)
	}
	return lo, j.state.CompareAndSwap(state, state+1<<16)
}

func unclaimed(state uint64) bool { return uint16(state>>16) < uint16(state) }

// A transfer is an open read or write.
type transfer struct {
	id     uint64
	local  []byte
	remote location
	write  bool
	err    error
	// job is nil, or in mine.jobs at slot. Of its chunks this side took taken.
	job                  *job
	slot                 int
	chunk, chunks, taken int
}

// Transfer implements [server.Conn].
func (c *conn) Transfer(t *server.Transfer) bool {
	if len(c.transfers) == maxOpen || c.cause != nil {
		return false
	}
	n := len(t.Local)
	x := transfer{id: t.ID, local: t.Local, write: t.Op == server.Write, chunk: n, chunks: 1}
	slot, at, ok := parseKey(t.Key)
	if x.remote = at.plus(t.Offset); !ok {
		x.err = errUnreachable
	}
	if m, mine := t.Memory.(*memory); ok && mine && !t.PeerBusy && n >= helpFrom && (at.segment == 0 || n >= helpMapped) && c.usedJobs != 1<<jobSlots-1 {
		if here, reachable := m.locate(t.Local, c); reachable {
			c.show(&x, here, slot, t.Offset)
		}
	}
	c.transfers = append(c.transfers, x)
	c.heat()
	c.touch()
	return true
}

// show makes a job of x, unless the peer cannot be told.
func (c *conn) show(x *transfer, here location, slot, offset uint64) {
	n := len(x.local)
	pieces := min(max(n/(128<<10), 2), maxChunks)
	if len(c.transfers) > 1 { // in a stream, each side takes whole transfers
		pieces = max(n/pollBytes, 1)
	}
	x.chunk = ((n+pieces-1)/pieces + page - 1) &^ (page - 1)
	x.chunks = (n + x.chunk - 1) / x.chunk
	x.slot = bits.TrailingZeros16(^c.usedJobs)
	c.usedJobs |= 1 << x.slot
	j := &c.mine.jobs[x.slot]
	x.job = j
	j.address.Store(here.address)
	j.segment.Store(here.segment)
	j.offset.Store(here.offset)
	j.slot.Store(slot)
	j.slotOffset.Store(offset)
	j.n.Store(uint32(n))
	j.chunk.Store(uint32(x.chunk))
	j.write.Store(0)
	if x.write {
		j.write.Store(1)
	}
	j.helped.Store(0)
	j.state.Store((j.state.Load()>>32+1)<<32 | uint64(x.chunks))
	refused := c.refused
	if w := &c.out; w.room >= headerSize || c.makeRoom(0) { // without room, this side does it all
		c.commit(w.claim(w.offset(), w.offset()+headerSize), 0, helpCode, uint64(x.slot))
	}
	c.refused = refused
}

// move copies between local and the peer's memory.
func (c *conn) move(local []byte, remote location, write bool) error {
	if _, mem := c.view(remote, len(local)); mem != nil {
		if write {
			fastmem.Copy(mem, local)
		} else {
			fastmem.Copy(local, mem)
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

// next claims a chunk of x for this side.
func (x *transfer) next() (int, bool) {
	if x.job == nil {
		return x.taken, x.taken < x.chunks
	}
	for state := x.job.state.Load(); unclaimed(state); state = x.job.state.Load() {
		if i, ok := x.job.claim(state, false); ok {
			return i, true
		}
	}
	return 0, false
}

// helped reports whether the peer has finished all the chunks that this side
// did not take.
func (x *transfer) helped() bool {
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
		for budget > 0 || x.err != nil {
			chunk, ok := x.next()
			if !ok {
				break
			}
			if x.taken++; x.err == nil {
				from := chunk * x.chunk
				part := x.local[from:min(from+x.chunk, len(x.local))]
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
	if x.job != nil {
		c.usedJobs &^= 1 << x.slot
		if x.err == nil && x.taken < x.chunks && x.job.helped.Load() >= helpFailed {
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
		for _, ok := x.next(); ok; _, ok = x.next() {
			x.taken++
		}
		for !x.helped() && !c.hungUp() && await.Now() < deadline {
			time.Sleep(50 * time.Microsecond)
		}
	}
}

// help copies chunks of the peer's jobs.
func (c *conn) help() {
	for budget := pollBytes; c.offered != 0 && budget > 0; {
		slot := bits.Len16(c.offered) - 1
		j := &c.theirs.jobs[slot]
		state := j.state.Load()
		if !unclaimed(state) || c.cause != nil {
			c.offered &^= 1 << slot
			continue
		}
		there := location{j.address.Load(), j.segment.Load(), j.offset.Load()}
		local := c.srv.registered(j.slot.Load(), j.slotOffset.Load(), int(j.n.Load()))
		chunk, write := int(j.chunk.Load()), j.write.Load() == 0
		i, ok := j.claim(state, true)
		if !ok {
			continue
		}
		result := uint32(1)
		from := i * chunk
		if from >= len(local) || c.move(local[from:min(from+chunk, len(local))], there.plus(uint64(from)), write) != nil {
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
