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
	// keepTime is how long a waiter keeps its core, unless another thread has
	// wanted one within crowdMemory. It covers replies of a few hundred kilobytes.
	keepTime    = 40 * time.Microsecond
	crowdMemory = 2 * time.Millisecond
	// spinTime is how long a device is polled in vain before its waiter sleeps.
	spinTime = 200 * time.Microsecond
	// markingSpinTime takes its place while the garbage collector marks. The
	// collector would fill the sleep, and the kernel would then keep the waking
	// thread waiting behind it for long enough that the peer slept too.
	markingSpinTime = 10 * time.Millisecond
	// spinTurns is the fewest turns that a waiter among rivals takes before it sleeps.
	spinTurns = 128
	// rarely is how often a yield to goroutines comes with one to threads, or the
	// reverse, while only the first kind is known to be wanted.
	rarely = 16
	// crowdedYield is longer than a yield takes when nothing else wants to run.
	crowdedYield = 2500 * time.Nanosecond
)

// crowded is positive while yields have lately let something else run. Polling
// then only keeps the awaited rank or goroutine from its turn.
var crowded atomic.Int32

// crowdedAt is when a yield last let another thread run.
var crowdedAt atomic.Int64

// Crowded reports whether polling would only keep others from their turn.
func Crowded() bool { return Packed() || rivals() > 0 }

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
	b.yields++
	turns := rivals() > 0
	switch {
	case turns:
		if Turn(); b.yields%rarely != 0 {
			return true
		}
	case b.keepsCore():
		if share {
			here().yield(goyield)
		}
		return true
	case share && (!Packed() || b.yields%rarely == 0):
		here().yield(runtime.Gosched) // it wakes an idle thread, which a crowded host can ill afford
	}
	now := offerCore()
	if b.since == 0 {
		b.since = now
	}
	switch spun := now - b.since; {
	case turns && b.yields < spinTurns: // the time was mostly that of others
		return true
	case spun == 0: // the clock stands still in synctest
		return b.yields < spinTurns
	case share && marking():
		return spun < markingSpinTime
	default:
		return spun < spinTime
	}
}

// keepsCore reports whether it is too soon to ask the kernel for other threads,
// which makes a reply that comes meanwhile a microsecond late.
func (b *Backoff) keepsCore() bool {
	if crowded.Load() > 0 || b.yields >= spinTurns {
		return false
	}
	now := Now()
	if b.since == 0 {
		b.since = now
	}
	return now-b.since < keepTime && now-time.Duration(crowdedAt.Load()) > crowdMemory
}

// offerCore lets another thread run, notes whether one did, and returns the time.
func offerCore() time.Duration {
	before := Now()
	yieldThread()
	after := Now()
	// Two long yields in a row are a crowd; one may be an interrupt.
	if c := crowded.Load(); after-before < crowdedYield {
		if c > 0 {
			crowded.Store(c - 1)
		}
	} else {
		crowded.Store(min(c+1, 3))
		crowdedAt.Store(int64(after))
	}
	return after
}

// Packed reports whether other threads have lately been waiting for the core.
func Packed() bool { return crowded.Load() >= 2 }

// Nudge lets other goroutines and processes run, for a caller that polls in a
// loop of its own.
func Nudge() {
	runtime.Gosched()
	yieldThread()
}
