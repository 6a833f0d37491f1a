package proto

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

const (
	// nudgeEvery is how many fruitless calls of a program's own polling loop
	// pass before it yields the core.
	nudgeEvery = 256
	// recheck is how often a sleeping waiter looks at a condition that nothing
	// in the device signals.
	recheck = 10 * time.Millisecond
)

// progress says who drives a device: the goroutine that has claimed it, any
// that calls Progress, or else the background one.
type progress struct {
	// polls counts all polls, and callerPolls those not made in the background.
	// That is read without the lock.
	polls                uint64
	callerPolls          atomic.Uint64
	idlePolls, idleSteps int
	// asleep says that the background goroutine has armed the servers. Whoever
	// polls them, or leaves work behind, rouses it.
	asleep bool
	// woke says that a goroutine which parked nowhere here was made runnable.
	woke  bool
	sleep server.Sleep
	// blocked counts the blocking calls that wait. relieved says that the
	// background goroutine leaves the device to them until it is kicked.
	blocked  int32
	relieved bool
	// deserted says that a handler has ended its goroutine, which blocked may
	// count for good.
	deserted bool

	// These need no lock.
	claimed atomic.Bool
	parked  atomic.Int32
	// channelled counts the operations that will signal a Go channel.
	channelled atomic.Int32
	activity   await.Gate // woken after any work
	alarm      *await.Alarm
	kicks      chan struct{}
	stopped    chan struct{} // closed when the background goroutine has ended
}

// poll advances everything once, and reports whether anything happened.
func (d *Device) poll() (worked bool) {
	if d.closed {
		return false
	}
	if d.hasMail.Load() {
		d.readMail()
		d.activity.WakeAll()
		worked = true
	}
	d.pollServers()
	return d.digest(0) || worked
}

func (d *Device) pollServers() {
	d.polls++
	d.dirty = false // Poll flushes
	for _, s := range d.servers {
		s.Poll(&d.events)
	}
}

// digest is the rest of a poll, whose first frames have been dealt with.
func (d *Device) digest(skip int) (worked bool) {
	if !d.events.Empty() {
		d.handleEvents(skip)
		worked = true
	}
	if len(d.retries) > 0 || d.retryAll.Load() {
		worked = d.retryLanes() || worked
	}
	if len(d.stalled) > 0 {
		worked = d.resumeAll() || worked
	}
	if d.dirty {
		d.flush()
	}
	if worked {
		d.activity.WakeAll()
	}
	return worked
}

func (d *Device) pollForCaller() bool {
	d.takeOver()
	return d.poll()
}

// takeOver tells the background goroutine that the program polls.
func (d *Device) takeOver() {
	fastmem.Publish(&d.callerPolls, d.callerPolls.Load()+1)
	d.rouse()
}

// fruitless counts a call that came to nothing, and reports whether its caller
// should yield once it has unlocked.
func (d *Device) fruitless() bool {
	d.idlePolls++
	return d.idlePolls%nudgeEvery == 0
}

// leaveAfter is leave for a call that a program may make in a loop.
func (d *Device) leaveAfter(worked bool) {
	if worked {
		d.idlePolls = 0
	}
	nudge := !worked && d.fruitless()
	if d.leave(); nudge {
		await.Nudge()
	}
}

// advanceAll polls and runs what is due.
func (d *Device) advanceAll() bool {
	worked := d.pollForCaller()
	if d.due() {
		d.dispatch(dispatchBatch)
		return true
	}
	return worked
}

// Progress polls once and runs what is due. It takes the lock.
func (d *Device) Progress() bool {
	d.lock()
	worked := d.advanceAll()
	d.leaveAfter(worked)
	return worked
}

// Claim implements [await.Driver].
func (d *Device) Claim() bool { return !d.claimed.Load() && d.claimed.CompareAndSwap(false, true) }

// Unclaim implements [await.Driver].
func (d *Device) Unclaim() {
	if d.claimed.Store(false); d.awaited() {
		d.kick()
	}
}

// Parked implements [await.Driver].
func (d *Device) Parked(delta int32) {
	if n := d.parked.Add(delta); delta > 0 && (n == 1 || !d.claimed.Load()) {
		d.kick()
	}
}

// awaited reports whether a goroutine waits for the device without driving it,
// or is likely to.
func (d *Device) awaited() bool { return d.parked.Load()|d.channelled.Load() != 0 }

// Closed implements [await.Driver].
func (d *Device) Closed() bool { return d.gone.Load() }

// Step implements [await.Driver].
func (d *Device) Step(held await.Claims) await.Outcome {
	if !d.mu.TryLock() {
		return await.Idle
	}
	outcome := await.Idle
	// The second step to find nothing gives the servers a moment, as catch does.
	d.events.Waiting = d.idleSteps == 1 && held != await.Several && d.parked.Load() == 0 && !await.Crowded()
	worked := d.pollForCaller()
	d.events.Waiting = false
	if d.idleSteps++; worked {
		d.idleSteps, outcome = 0, await.Worked
	}
	if d.due() {
		// A handler that waits must not run others: it could not go on before
		// they had returned.
		switch {
		case d.dispatchers > 0 || d.rt.inHandler():
			d.staff()
		case held != await.Several:
			return d.stepThroughHandlers(held == await.Only)
		default:
			d.mu.Unlock()
			return await.Due
		}
	}
	if d.woke {
		d.woke, outcome = false, await.Yield
	}
	d.mu.Unlock()
	return outcome
}

// stepThroughHandlers gives up any claim meanwhile, since they may take long.
func (d *Device) stepThroughHandlers(claimed bool) await.Outcome {
	if claimed {
		d.claimed.Store(false)
	}
	d.recall()
	d.dispatch(dispatchBatch)
	d.leave()
	if claimed && !d.Claim() {
		return await.Unclaimed
	}
	return await.Worked
}

// Wait drives the device until ready reports true or ctx ends. Whoever makes
// ready true wakes gate. It is called without the lock.
func (d *Device) Wait(ctx context.Context, gate *await.Gate, ready func() bool) error {
	if d.exclusive {
		return d.waitAsOwner(ctx, ready)
	}
	gate.Bind(d)
	return gate.Wait(ctx, ready)
}

func (d *Device) waitAsOwner(ctx context.Context, ready func() bool) error {
	var backoff await.Backoff
	var idle idleClock
	for steps := 1; !ready(); steps++ {
		d.lock() // a handler that closes the device takes it from its owner
		worked := d.advanceAll()
		d.unlock()
		if worked {
			backoff, idle = await.Backoff{}, idleClock{}
		} else if idle.started || !backoff.Pause(true) {
			if limit, ok := d.arm(&idle, recheck); ok {
				d.alarm.Sleep(d.sleep.Readable, d.sleep.Writable, limit)
			}
			steps = 0
		}
		if (steps%64 == 0 || await.Crowded()) && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if d.dirty {
		d.flush()
	}
	return nil
}

// ProgressUntil drives the device until done reports true.
func (d *Device) ProgressUntil(ctx context.Context, done func() bool) (err error) {
	ready := func() bool {
		if done() {
			return true
		}
		if d.gone.Load() {
			err = ErrClosed
		}
		return err != nil
	}
	if d.exclusive {
		if cause := d.waitAsOwner(ctx, ready); cause != nil {
			return cause
		}
		return err
	}
	for spin := true; !ready() && (!spin || !await.Spin(ctx, d.activity.Drivers(), ready)); {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		nap, cancel := context.WithTimeout(ctx, recheck)
		over, cause := d.activity.Park(nap, ready)
		if cancel(); over && cause == nil {
			break
		}
		spin = cause == nil
	}
	return err
}
