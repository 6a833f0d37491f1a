package await

import (
	"context"
	"runtime"
)

const (
	// A waiter among rivals takes briefTurns before it claims a device or parks,
	// and more if those add up to fewer than briefSwitches, a few microseconds.
	briefTurns    = 3
	briefSwitches = 64
	// stepsPerTurn bounds the steps that find work, but not the caller's own,
	// while its rivals wait.
	stepsPerTurn = 32
)

// A Driver is a device, as seen by a goroutine that waits for it.
type Driver interface {
	// Claim makes the caller the one goroutine that spins on the device.
	Claim() bool
	// Step makes progress once. The caller is alone if it holds this claim and
	// no other. Only then are handlers run, since they may wait for any device.
	Step(alone bool) Outcome
	// Unclaim gives the claim up.
	Unclaim()
	// Parked counts goroutines that park (+1) and wake (-1). The device makes
	// progress for them.
	Parked(delta int32)
	// Closed reports whether the device will signal nothing more.
	Closed() bool
}

// Outcome is what a [Driver.Step] came to.
type Outcome uint8

// The outcomes, from least to most eventful.
const (
	Idle Outcome = iota
	Worked
	// Yield says that a goroutine which is no waiter has become runnable.
	Yield
	// Due says that handlers wait for a step that is taken alone.
	Due
	// Unclaimed says that the caller has lost its claim.
	Unclaimed
)

// Spin drives devices until ready reports true, they have been idle for a
// while, or ctx ends. It returns ready's last answer.
func Spin(ctx context.Context, drivers []Driver, ready func() bool) bool {
	return takeTurns(drivers, ready) || drive(ctx, drivers, ready)
}

// takeTurns polls and yields by turns, briefly, while the caller has rivals. It
// needs no claim, since whoever holds one may be among them.
func takeTurns(drivers []Driver, ready func() bool) bool {
	for turns := 0; ; turns++ {
		if n := rivals(); n == 0 || turns >= briefTurns && turns*n >= briefSwitches {
			return false
		}
		for _, d := range drivers {
			for range stepsPerTurn {
				o := d.Step(false)
				if o == Idle || o == Due && !d.Claim() { // the holder will run them
					break
				}
				if o == Due && d.Step(true) != Unclaimed {
					d.Unclaim()
				}
				if ready() {
					return true
				}
			}
		}
		if Turn(); ready() {
			return true
		}
	}
}

// drive is Spin on the devices that nobody else has claimed.
func drive(ctx context.Context, drivers []Driver, ready func() bool) bool {
	claims := claim(drivers)
	defer func() { unclaim(drivers, claims) }() // also if ready panics
	var backoff Backoff
	done := false
	for steps := 1; claims != 0; steps++ {
		outcome := Idle
		for i, d := range drivers {
			if claims>>i&1 != 0 {
				o := d.Step(claims == 1<<i)
				switch o {
				case Due:
					unclaim(drivers, claims&^(1<<i))
					claims = 1 << i
					if o = d.Step(true); o == Unclaimed {
						claims = 0
					}
					claims |= claim(drivers)
				case Unclaimed:
					claims &^= 1 << i
				}
				outcome = max(outcome, o)
			}
		}
		if done = ready(); done || (steps%64 == 0 || Crowded()) && ctx.Err() != nil {
			break
		}
		if outcome == Yield {
			runtime.Gosched()
		} else if outcome == Worked && steps%stepsPerTurn == 0 {
			Turn()
		}
		if outcome != Idle {
			backoff = Backoff{}
		} else if !backoff.Pause(true) {
			break
		}
	}
	return done
}

// claim returns a bit for each driver that it could claim. Those past the first
// 64 are left to their own goroutines.
func claim(drivers []Driver) (claims uint64) {
	for i, d := range drivers[:min(len(drivers), 64)] {
		if d.Claim() {
			claims |= 1 << i
		}
	}
	return claims
}

func unclaim(drivers []Driver, claims uint64) {
	for i, d := range drivers {
		if claims>>i&1 != 0 {
			d.Unclaim()
		}
	}
}
