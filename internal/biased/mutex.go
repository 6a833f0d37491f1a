// Package biased has a mutex that costs no atomic instruction while only one of
// Go's processors uses it, where such instructions are dear.
package biased

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/golci/golci/internal/goroutine"
)

const (
	// streak is how often in a row a processor takes a mutex before it gets the seat.
	streak = 256
	// No seat is given for calmFactor times as long as an eviction took. Each may
	// interrupt all threads, so that bounds the cost over all mutexes together.
	calmFactor = 256
)

// A Mutex is a [sync.Mutex] with a seat. The goroutines of the processor that has
// the seat lock it with plain stores. Any other evicts that processor first, and
// pays for the fences that it left out. The zero Mutex is unlocked.
type Mutex struct {
	// open is the seat, unless there is none or it has been evicted. It changes
	// only under mu.
	open atomic.Pointer[seat]

	// The holder owns these. ordinary says that it holds mu and not seat.
	seat       *seat
	ordinary   bool
	last, runs int
	mu         sync.Mutex
}

// A seat belongs to one processor for good, so a goroutine that tries it too late
// disturbs no other's.
type seat struct {
	processor int
	// taken is set only by a goroutine that is pinned to the processor.
	taken atomic.Uint64

	mu      sync.Mutex
	vacated sync.Cond
}

// Lock locks m.
//
//go:nosplit
func (m *Mutex) Lock() {
	if !seating {
		m.mu.Lock()
		return
	}
	p := goroutine.Pin()
	if s := m.open.Load(); s != nil && s.processor == p && s.taken.Load() == 0 {
		store(&s.taken, 1)
		if goroutine.Unpin(); m.open.Load() == s {
			return
		}
		store(&s.taken, 0)
		s.wake()
	} else {
		goroutine.Unpin()
	}
	m.lockSlow()
}

func (m *Mutex) lockSlow() {
	m.mu.Lock()
	m.enter()
}

// TryLock locks m unless it is locked. It may wait for a holder that came in
// just then.
func (m *Mutex) TryLock() bool {
	if !seating {
		return m.mu.TryLock()
	}
	if s := m.open.Load(); s != nil {
		if s.taken.Load() != 0 {
			return false
		}
		m.Lock()
		return true
	}
	if !m.mu.TryLock() {
		return false
	}
	m.enter()
	return true
}

// Unlock unlocks m, on any goroutine.
//
//go:nosplit
func (m *Mutex) Unlock() {
	if !seating {
		m.mu.Unlock()
		return
	}
	if m.ordinary {
		m.exit()
		return
	}
	s := m.seat
	if store(&s.taken, 0); m.open.Load() != s {
		s.wake()
	}
}

// Away reports whether locking m would evict another processor.
func (m *Mutex) Away() bool {
	s := m.open.Load()
	return s != nil && s.processor != goroutine.Processor()
}

func (s *seat) wake() {
	s.mu.Lock()
	s.vacated.Signal()
	s.mu.Unlock()
}

// enter follows the locking of mu.
func (m *Mutex) enter() {
	if s := m.open.Load(); s != nil {
		m.evict(s)
	}
	if p := goroutine.Processor(); p != m.last {
		m.last, m.runs = p, 0
	}
	m.ordinary = true
	m.runs++
}

var (
	start = time.Now()
	// calmAt is the time since start before which no seat is given.
	calmAt atomic.Int64
	// drain is barrier, except in a test.
	drain = barrier
)

// evict waits until s is vacant for good. Its user stores to taken and then loads
// open, both ways. After the barrier either that store is seen here, or that load
// will see nil.
func (m *Mutex) evict(s *seat) {
	m.open.Store(nil)
	before := time.Since(start)
	drain()
	after := time.Since(start)
	calmAt.Store(int64(after + calmFactor*min(after-before, 100*time.Microsecond))) // longer is a preemption
	s.mu.Lock()
	for s.taken.Load() != 0 {
		s.vacated.Wait()
	}
	s.mu.Unlock()
}

// exit unlocks mu, and gives the seat to a processor that has earned it.
func (m *Mutex) exit() {
	if m.ordinary = false; m.runs >= streak {
		if m.runs = 0; haveBarrier() && int64(time.Since(start)) >= calmAt.Load() {
			if m.seat == nil || m.seat.processor != m.last {
				m.seat = &seat{processor: m.last}
				m.seat.vacated.L = &m.seat.mu
			}
			m.open.Store(m.seat)
		}
	}
	m.mu.Unlock()
}
