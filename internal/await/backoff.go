package await

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// tightPolls is a few microseconds of polling: enough for a reply from
	// another core.
	tightPolls = 128
	// pollsPerYield keeps the cost of yielding below that of polling.
	pollsPerYield = 64
	// spinTime is how long a device is polled in vain before its waiter sleeps.
	spinTime  = 200 * time.Microsecond
	spinTurns = 128
	// crowdedYield is longer than a yield takes when nothing else wants to run.
	crowdedYield = 2500 * time.Nanosecond
)

// crowded is positive while yields have lately let something else run. Polling
// then only keeps the awaited rank or goroutine from its turn.
var crowded atomic.Int32

// yielding counts the waiters that have yielded to other goroutines.
var yielding atomic.Int32

// Crowded reports whether polling would only keep others from their turn.
func Crowded() bool { return crowded.Load() >= 2 || yielding.Load() > 0 }

var start = time.Now()

// Lockstep makes waiting repeatable, for a simulation that drives all ranks on
// one goroutine: the clock stands still, and no waiter yields or parks.
var Lockstep atomic.Bool

// Now reads a monotonic clock.
func Now() time.Duration {
	if Lockstep.Load() {
		return 0
	}
	return time.Since(start)
}

// A Backoff paces a run of polls that find nothing. The zero value starts one.
type Backoff struct {
	polls  int
	yields int
	since  time.Duration
}

// Pause follows an empty poll. It returns false when it is time to sleep.
// With share it yields to goroutines as well as to threads.
func (b *Backoff) Pause(share bool) bool {
	b.polls++
	if (b.polls < tightPolls || b.polls%pollsPerYield != 0) && !Crowded() {
		return true
	}
	return b.yield(share)
}

func (b *Backoff) yield(share bool) bool {
	if Lockstep.Load() {
		return true
	}
	// While other waiters take turns on this processor, that is yielding enough.
	// The time is then mostly theirs, so turns are counted instead.
	if b.yields++; share && yielding.Load() > 0 {
		if gosched(); b.yields%16 == 0 {
			yieldThread()
		}
		return b.yields < spinTurns
	}
	before := Now()
	if b.since == 0 {
		b.since = before
	}
	// Gosched wakes an idle thread, which a crowded host can ill afford, so there
	// it is rare.
	if share && (!Crowded() || b.yields%16 == 0) {
		gosched()
	}
	yieldThread()
	after := Now()
	// Two long yields in a row are a crowd; one may be an interrupt.
	if c := crowded.Load(); after-before < crowdedYield {
		if c > 0 {
			crowded.Store(c - 1)
		}
	} else if c < 3 {
		crowded.Store(c + 1)
	}
	// The count ends the spin under a clock that stands still, as in synctest.
	return after-b.since < spinTime && b.yields < 1000
}

func gosched() {
	yielding.Add(1)
	runtime.Gosched()
	yielding.Add(-1)
}

// Nudge lets other goroutines and processes run, for a caller that polls in a
// loop of its own.
func Nudge() {
	runtime.Gosched()
	yieldThread()
}
