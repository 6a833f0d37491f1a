package await

import (
	"context"
	"runtime"
)

const (
	// glances are the steps that a lone waiter takes before it claims a device.
	glances = 2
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
	// Step makes progress once.
	Step(Claims) Outcome
	// Unclaim gives the claim up.
	Unclaim()
	// Parked counts goroutines that park (+1) and wake (-1). The device makes
	// progress for them.
	Parked(delta int32)
	// Closed reports whether the device will signal nothing more.
	Closed() bool
}

// Claims says what the caller of [Driver.Step] holds.
type Claims uint8

// Handlers may wait for any device, so they are run with no claim held.
const (
	None Claims = iota
	// Only is the claim on this device, which Step gives up for handlers.
	Only
	// Several is that claim and others. Step runs no handlers.
	Several
)

// Outcome is what a [Driver.Step] came to.
type Outcome uint8

// The outcomes, from least to most eventful.
const (
	Idle Outcome = iota
	Worked
	// Yield says that a goroutine which is no waiter has become runnable.
	Yield
	// Due says that handlers wait for a step with fewer claims.
	Due
	// Unclaimed says that the caller has lost its claim.
	Unclaimed
)

// Spin drives devices until ready reports true, they have been idle for a
// while, or ctx ends. It returns ready's last answer.
func Spin(ctx context.Context, drivers []Driver, ready func() bool) bool {
	// A prompt reply is not worth a claim.
	if len(drivers) == 1 && !Crowded() {
		for range glances {
			if drivers[0].Step(None); ready() {
				return true
			}
		}
	}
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
			for steps := 0; steps < stepsPerTurn && d.Step(None) != Idle; steps++ {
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
				held := Several
				if claims == 1<<i {
					held = Only
				}
				o := d.Step(held)
				switch o {
				case Due:
					unclaim(drivers, claims&^(1<<i))
					claims = 1 << i
					if o = d.Step(Only); o == Unclaimed {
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
