//go:build unix

package fabric

import (
	"runtime"
	"time"
)

const (
	// timeSlice is how long Go lets a goroutine run before it preempts it.
	timeSlice = 10 * time.Millisecond
	// pollsPerLook keeps the clock out of nearly all polls.
	pollsPerLook = 32
)

// A breath makes a goroutine that polls a C library yield before its time slice
// ends. If it were in C by then, Go's monitor thread would take its processor
// away, and then wake every 20 µs to look for more. That costs a rank which is
// bound to one core about 7% of it.
type breath struct {
	polls uint
	last  time.Time
}

// take is called at each poll.
func (b *breath) take() {
	if b.polls++; b.polls%pollsPerLook == 0 {
		b.look()
	}
}

func (b *breath) look() {
	held := time.Since(b.last)
	if held < timeSlice/2 {
		return
	}
	if held < timeSlice { // or else it has slept, or been preempted
		runtime.Gosched()
	}
	b.last = time.Now()
}
