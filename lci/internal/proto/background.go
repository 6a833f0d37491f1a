package proto

import (
	"time"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/server"
)

// standbyTick is how often the background goroutine checks that the program is
// still driving the device.
const standbyTick = time.Millisecond

// packedTick takes its place while ranks share cores. Each tick wakes threads,
// and a program that computes holds a core for about as long.
const packedTick = 8 * time.Millisecond

// attended reports whether the background goroutine sees to the device.
func (d *Device) attended() bool {
	return !d.exclusive && (!d.rt.manual.Load() || d.parked.Load() > 0)
}

// kick makes the background goroutine look, if it stands by. It needs no lock.
func (d *Device) kick() {
	select {
	case d.kicks <- struct{}{}:
	default:
	}
}

// alert makes whoever drives the device look, even from sleep. It needs no lock.
func (d *Device) alert() {
	d.alarm.Ring()
	d.kick()
}

// rouse ends the sleep of the background goroutine, whose arming is out of date.
func (d *Device) rouse() {
	if d.asleep {
		d.asleep = false
		d.alarm.Ring()
	}
}

// manned reports whether several blocking calls take turns at the device, and
// none of them is held up in a handler.
func (d *Device) manned() bool {
	return d.blocked-d.parked.Load() > 1 && d.dispatchers == 0 && !d.deserted
}

// recall ends the relief of the background goroutine.
func (d *Device) recall() {
	if d.relieved {
		d.relieved = false
		d.kick()
	}
}

func (d *Device) startBackground() {
	d.stopped = make(chan struct{})
	go d.background()
}

// background stands by while the program drives the device, and serves it
// otherwise. It never runs the program's functions, so nothing can block it.
func (d *Device) background() {
	defer close(d.stopped)
	tick := time.NewTimer(standbyTick)
	defer tick.Stop()
	var seen uint64
	for !d.gone.Load() {
		if !d.attended() {
			<-d.kicks
			continue
		}
		polls := d.callerPolls.Load()
		needed := polls == seen || d.awaited() || d.hasMail.Load()
		// A closer look is not worth taking the lock from a processor that polls.
		if seen = polls; !d.claimed.Load() && (needed || !d.mu.Away()) {
			d.mu.Lock()
			relieved := d.manned()
			needed, d.relieved = needed || d.dirty || d.due(), relieved
			d.mu.Unlock()
			if relieved {
				tick.Stop() // a pending timer makes each goroutine switch read the clock
				<-d.kicks
				continue
			}
			if needed {
				seen = d.serve(seen)
			}
		}
		if await.Packed() {
			tick.Reset(packedTick)
		} else {
			tick.Reset(standbyTick)
		}
		select {
		case <-d.kicks:
		case <-tick.C:
		}
	}
}

// serve drives the device until the program does so again. It returns the
// count of the program's polls.
func (d *Device) serve(seen uint64) uint64 {
	var backoff await.Backoff
	var idle idleClock
	for spinning := d.awaited(); ; {
		d.mu.Lock()
		d.asleep = false
		if polls := d.callerPolls.Load(); d.closed || d.claimed.Load() || d.manned() || !d.attended() || polls != seen && !d.awaited() {
			d.mu.Unlock()
			return polls
		}
		// The program's polls keep this goroutine awake, since each would rouse it.
		polled := d.callerPolls.Load() != seen
		seen = d.callerPolls.Load()
		worked := d.poll()
		if d.due() {
			d.staff()
		}
		// Yielding to a goroutine that computes costs a whole time slice, so it
		// is done only for those who wait for the device.
		share := d.woke || d.awaited() || d.dispatchers > 0 || d.starting
		d.woke = d.woke && spinning // one yield may not reach the goroutine
		if worked || polled {
			backoff, idle, spinning = await.Backoff{}, idleClock{}, true
		}
		var limit time.Duration
		if !spinning {
			if d.due() {
				limit = stuckAfter
			}
			limit, d.asleep = d.arm(&idle, limit)
		}
		asleep := d.asleep
		d.mu.Unlock()
		switch {
		case asleep:
			d.alarm.Sleep(d.sleep.Readable, d.sleep.Writable, limit)
		case polled && !worked && !await.Crowded():
			await.Nudge()
		case polled || worked && share:
			await.StandAside()
		case !worked && spinning:
			spinning = backoff.Pause(share)
		}
	}
}

// An idleClock measures how long a device has had nothing to do.
type idleClock struct {
	started bool
	since   time.Duration
}

// arm prepares d.sleep, and returns how long the sleep may last: at most limit,
// unless that is zero. It reports false if a server has work.
func (d *Device) arm(idle *idleClock, limit time.Duration) (time.Duration, bool) {
	if !idle.started {
		*idle = idleClock{true, await.Now()}
	}
	s := &d.sleep
	*s = server.Sleep{Readable: s.Readable[:0], Writable: s.Writable[:0]}
	for _, srv := range d.servers {
		if d.closed || !srv.Arm(s) {
			return 0, false
		}
	}
	if s.Blind {
		nap := min(max((await.Now()-idle.since)/8, 50*time.Microsecond), server.MaxBlindSleep)
		if limit == 0 || nap < limit {
			limit = nap
		}
	}
	return limit, len(d.retries) == 0 && !d.retryAll.Load()
}
