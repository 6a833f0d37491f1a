package biased

import (
	"math"
	"time"

	"github.com/golci/golci/internal/goroutine"
)

// seating says whether seats are given at all. It is constant once the package is
// initialized. Where atomic instructions are cheap, a Mutex is a sync.Mutex.
var seating bool

func init() {
	var m Mutex
	ordinary := fastest(&m)
	seating = true
	m.seat = &seat{processor: goroutine.Pin()} // or this goroutine could leave it
	m.open.Store(m.seat)
	seated := fastest(&m)
	goroutine.Unpin()
	// A bare loop flatters the seat, whose instructions are more.
	seating = 2*seated < ordinary || alwaysSeat
}

// fastest times a few microseconds of locking and unlocking m.
func fastest(m *Mutex) time.Duration {
	best := time.Duration(math.MaxInt64)
	for range 8 {
		start := time.Now()
		for range 100 {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the time is the point
		}
		best = min(best, time.Since(start))
	}
	return best
}
