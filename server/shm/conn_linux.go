package shm

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

var errCorrupt = errors.New("shm: the shared ring is corrupt")

// A conn is one end of a pair's file.
type conn struct {
	srv  *shm
	peer int32
	side uint16 // 0 at the lower rank
	// hot says that it is in srv.hot, and not parked; staged that it is in
	// srv.staged; busy that it has had traffic since the last cooling; and
	// refused that the last frame found no room.
	hot, staged, busy, refused bool
	// offered has a bit for each of the peer's jobs that may need help.
	offered uint16
	// round has those that were offered when a round of relaying began. They go
	// before any later one, since their owner waits for as long as pieces come.
	round uint16

	out writer
	in  reader
	// batons[:held] are this side's to write, the one that came last at the end.
	held         int
	batons       [batons]baton
	mine, theirs *side
	// short says that the frame last passed fitted one line, and echo that the
	// last to come was a reply in place. looks counts the calls to catch.
	short, echo bool
	looks       uint8
	pacer       pacer
	copiers     [2]fastmem.Copier // for bodies below bulkFrom, and the rest
	mover       fastmem.Copier    // for transfers on mapped memory

	transfers []transfer
	usedJobs  uint16
	// generation is that of the last job.
	generation uint32
	ways       []*way
	// relayedAt is when the last piece came, and endedAt when the last read ended.
	relayedAt, endedAt time.Duration
	// relayedPos is where that piece ended in the ring.
	relayedPos uint64
	// pid is the peer's process where cross-memory attach reaches it, and else
	// zero. It was last known to be alive at aliveAt.
	pid     int
	aliveAt time.Duration
	segments

	// cause is why it is going down, and mute says that its ring is not read.
	cause      error
	mute, down bool

	sock      int            // the caller of Link keeps it open
	bell      *atomic.Uint32 // the peer's
	wake      int            // the peer's eventfd
	mem, home []byte
}

// Caps implements [server.Conn].
func (c *conn) Caps() server.Caps {
	caps := server.Caps{Server: "shm", MaxFrame: maxFrame, Eager: maxFrame, InPieces: inPieces,
		Bulk: server.RMA, MaxTransfer: maxTransfer, MinRMA: minAttach, Prompt: true, Durable: true}
	if c.srv.noRMA {
		caps.Bulk = server.NoBulk
	}
	return caps
}

// Start implements [server.Conn].
func (c *conn) Start() {
	c.srv.started = append(c.srv.started, c)
	c.heat()
}

// touch follows a record. It wakes a peer that is seen to be parked, and leaves
// the fenced look, for one that is parking just now, to the next Flush.
func (c *conn) touch() {
	if !c.staged || c.theirs.parked.Load() != 0 {
		c.stage()
	}
}

func (c *conn) stage() {
	if c.theirs.parked.Load() != 0 {
		c.ring()
	}
	if !c.staged {
		c.staged = true
		c.srv.staged = append(c.srv.staged, c)
	}
}

// notify wakes the peer for what this side has published. Either its parking
// comes first and is seen here, or it sees the news when it looks again after
// parking.
func (c *conn) notify() {
	fastmem.Fence()
	if c.theirs.parked.Load() != 0 {
		c.ring()
	}
}

func (c *conn) ring() {
	c.theirs.parked.Store(0)
	if c.bell.Swap(rung) == asleep {
		_, _ = unix.Write(c.wake, []byte{0: 1, 7: 0}) // fails only when it is readable already
	}
}

// heat has every Poll look at c.
func (c *conn) heat() {
	if c.busy = true; !c.hot && !c.down {
		c.hot = true
		c.mine.parked.Store(0)
		c.srv.hot = append(c.srv.hot, c)
	}
}

// park tries to leave c to the bell, and reports whether it could. The caller
// takes it out of srv.hot.
func (c *conn) park() bool {
	c.release()
	c.mine.parked.Store(1)
	if c.hasWork() {
		c.mine.parked.Store(0)
		return false
	}
	c.hot = false
	return true
}

func (c *conn) hasWork() bool {
	if c.refused && c.writeLimit() != c.out.limit {
		c.refused = false
		return true
	}
	return c.cause != nil || c.offered != 0 && !c.refused || c.readable() || c.transfersReady()
}

// poll does c's part of a Poll.
func (c *conn) poll(ev *server.Events, limit uint16) {
	c.release()
	got := !c.mute && c.read(ev, limit)
	if got {
		c.busy = true
	}
	if c.offered != 0 {
		c.help()
	}
	if len(c.transfers) > 0 {
		c.busy = true
		c.advance(ev)
	}
	if c.cause != nil && !got && (c.mute || !c.readable()) && len(c.transfers) == 0 {
		ev.Down = append(ev.Down, server.Down{Peer: int(c.peer), Err: c.cause})
		c.down, c.srv.fallen = true, append(c.srv.fallen, c)
	}
}

// Shut implements [server.Conn].
func (c *conn) Shut(cause error) {
	if c.cause != nil {
		return
	}
	c.cause = cause
	c.stop()
	c.heat()
}

func (c *conn) fail(cause error) {
	c.mute = true
	c.Shut(cause)
}

// stop ends this side's sending, and tells the peer that its reads are void.
func (c *conn) stop() {
	c.mine.closed.Store(1)
	c.notify()
}

// hungUp reports whether the peer has closed its socket, which it does only
// after it has stopped touching this process.
func (c *conn) hungUp() bool {
	fds := [1]unix.PollFd{{Fd: int32(c.sock), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(fds[:], 0) // with no time-out it is not interrupted
	return n > 0
}

// free releases what Link took. Unmapping fails only for what is not mapped.
func (c *conn) free() {
	c.dropSegments()
	_ = unix.Munmap(c.mem)
	_ = unix.Munmap(c.home)
	_ = unix.Close(c.wake)
	c.mem, c.home, c.wake = nil, nil, -1
}
