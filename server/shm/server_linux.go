package shm

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/server"
)

const (
	// coolEvery is the number of polls in which a connection must have traffic
	// to stay hot, unless it is one of the last alwaysHot.
	coolEvery = 4096
	alwaysHot = 1
	// lingerLooks is a microsecond or two of looking for a frame.
	lingerLooks = 48
	// settleTime is far longer than a store takes to leave its core. The count
	// ends it under a clock that stands still.
	settleTime, maxSettleSpins = 20 * time.Microsecond, 4096
)

// shm is the server of one device.
type shm struct {
	hot     []*conn
	staged  []*conn
	started []*conn
	fallen  []*conn // down, and freed once their frames are no longer lent
	// settling were parked lately, the last at settleTime before settledAt.
	settling  []*conn
	settledAt time.Duration
	polls     uint32
	armed     bool
	bell      *atomic.Uint32

	rank, size int
	noRMA      bool
	memories   []*memory // by slot
	spare      []*memory
	promoter   promoter
	homeFD     int
	home       []byte
	wake       int

	mu     sync.Mutex // Link runs beside everything
	linked map[*conn]struct{}
}

// allowSiblings lets the other children of this process's launcher attach to
// its memory where Yama allows only ancestors. Without Yama the call fails.
var allowSiblings = sync.OnceFunc(func() {
	if parent := os.Getppid(); parent > 1 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(parent), 0, 0, 0)
	}
})

// Open returns the shared-memory server of one device.
func Open(opts server.Options) (server.Server, error) {
	s := &shm{rank: opts.Rank, size: opts.Size, noRMA: opts.NoRMA, linked: map[*conn]struct{}{}}
	var err error
	if s.homeFD, s.home, err = segment.Create("golci-bell", page); err != nil {
		return nil, fmt.Errorf("shm: %w", err)
	}
	if s.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("shm: creating an eventfd: %w (see ulimit -n)", err)
	}
	s.bell = bellAt(s.home)
	if !s.noRMA {
		allowSiblings()
	}
	return s, nil
}

// Flush implements [server.Server].
func (s *shm) Flush() (pending bool) {
	for _, c := range s.staged {
		c.staged = false
		c.notify()
		pending = pending || len(c.transfers) > 0
	}
	s.staged = s.staged[:0]
	return pending
}

// Poll implements [server.Server].
func (s *shm) Poll(ev *server.Events) {
	if len(s.staged) > 0 {
		s.Flush()
	}
	if s.polls++; s.bell.Load() != quiet || len(s.fallen) > 0 || s.polls%coolEvery == 0 {
		s.tidy()
	}
	limit := uint16(pollFrames)
	if ev.Waiting {
		limit = 1
	}
	for _, c := range s.hot {
		c.poll(ev, limit)
	}
	if !ev.Empty() {
		return
	}
	if ev.Waiting {
		s.linger(ev)
	} else {
		fastmem.Relax()
	}
}

// linger looks for a frame in a tight loop.
func (s *shm) linger(ev *server.Events) {
	for looks := 0; looks < lingerLooks && len(s.hot) > 0 && s.bell.Load() == quiet; looks += len(s.hot) {
		if c := s.hot[0]; c.pacer.due != 0 && len(s.hot) == 1 {
			for early := true; early; {
				early = c.pacer.early()
			}
		} else {
			fastmem.Relax()
		}
		for _, c := range s.hot {
			if !c.mute && c.read(ev, 1) {
				c.busy = true
				return
			}
		}
	}
}

// tidy brings the set of hot connections up to date.
func (s *shm) tidy() {
	s.bury()
	if s.polls%coolEvery == 0 {
		if len(s.settling) > 0 && await.Now() >= s.settledAt {
			s.settled()
		}
		spare := len(s.hot) - alwaysHot
		s.hot = slices.DeleteFunc(s.hot, func(c *conn) bool {
			idle := !c.busy && spare > 0 && s.park(c)
			if c.busy = false; idle {
				spare--
			}
			return idle
		})
	}
	if s.bell.Load() == quiet || s.bell.Swap(quiet) != rung {
		return
	}
	for _, c := range s.started {
		if !c.hot && c.mine.parked.Load() == 0 {
			c.heat()
		}
	}
}

// park parks c if it can. The caller takes it out of s.hot.
func (s *shm) park(c *conn) bool {
	if !c.park() {
		return false
	}
	s.settling, s.settledAt = append(s.settling, c), await.Now()+settleTime
	return true
}

// settled takes a second look at the connections that were parked last, once
// their time is up, and reports whether all are still idle. A peer that sent just
// as one was parked has missed that, and may not flush for long.
func (s *shm) settled() bool {
	for spins := 0; len(s.settling) > 0 && spins < maxSettleSpins && await.Now() < s.settledAt; spins++ {
		fastmem.Relax()
	}
	idle := true
	for _, c := range s.settling {
		if !c.hot && !c.down && c.readable() {
			c.heat()
			idle = false
		}
	}
	s.settling = s.settling[:0]
	return idle
}

// bury frees the connections that are down.
func (s *shm) bury() {
	if len(s.fallen) == 0 {
		return
	}
	isDown := func(c *conn) bool { return c.down }
	s.hot, s.started, s.staged = slices.DeleteFunc(s.hot, isDown), slices.DeleteFunc(s.started, isDown), slices.DeleteFunc(s.staged, isDown)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.fallen {
		delete(s.linked, c)
		c.free()
	}
	s.fallen = nil
}

// Arm implements [server.Server].
func (s *shm) Arm(sleep *server.Sleep) bool {
	s.bury()
	s.Flush()
	if s.hot = slices.DeleteFunc(s.hot, s.park); len(s.hot) > 0 || !s.settled() {
		return false
	}
	// A peer writes the eventfd only after it has found the bell asleep, so what
	// is in it now is old.
	if s.armed {
		_, _ = unix.Read(s.wake, make([]byte, 8))
	}
	if s.armed = true; s.bell.Load() != asleep && !s.bell.CompareAndSwap(quiet, asleep) {
		return false
	}
	sleep.Readable = append(sleep.Readable, s.wake)
	return true
}

// Close implements [server.Server].
func (s *shm) Close() error {
	for c := range s.linked {
		c.stop()
		c.recall()
		c.free()
	}
	for _, m := range s.memories {
		m.segment.Release()
	}
	s.linked, s.memories = nil, nil
	_ = unix.Munmap(s.home) // it was mapped
	_ = unix.Close(s.wake)
	return unix.Close(s.homeFD)
}
