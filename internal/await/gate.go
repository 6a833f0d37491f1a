// Package await is how goroutines wait: they drive the devices that can end
// the wait, spin briefly, yield, and then park.
package await

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// A Driver is a device, as seen by a goroutine that waits for it.
type Driver interface {
	// Claim makes the caller the one goroutine that spins on the device.
	Claim() bool
	// Step makes progress once. The caller holds the claim, and is alone if it
	// holds no other. Only then are handlers run, since they may wait for any device.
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
	// Yield says that other goroutines may have become runnable.
	Yield
	// Due says that handlers wait for a step that is taken alone.
	Due
	// Unclaimed says that the caller has lost its claim.
	Unclaimed
)

// A Gate is where goroutines wait for one condition. Whoever makes the
// condition true, with an atomic operation or under a lock, then wakes them.
// The zero Gate is ready for use.
type Gate struct {
	drivers atomic.Pointer[[]Driver]
	parked  atomic.Int32

	mu          sync.Mutex
	first, last *sleeper
	spare       *sleeper // not a sync.Pool: a channel must stay in its synctest bubble
	held        map[Holder]struct{}
}

// A Holder holds messages back until a queue has room.
type Holder interface{ Drained() }

// OnDrain has the next [Gate.Drained] call h.
func (g *Gate) OnDrain(h Holder) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held == nil {
		g.held = map[Holder]struct{}{}
	}
	g.held[h] = struct{}{}
}

// Drained tells the holders that g's queue has room.
func (g *Gate) Drained() {
	g.mu.Lock()
	held := g.held
	g.held = nil
	g.mu.Unlock()
	for h := range held {
		h.Drained()
	}
}

type sleeper struct {
	wake       chan struct{}
	prev, next *sleeper
	queued     bool
}

// Hook gives the type that embeds it a Gate that only this module can reach.
type Hook struct{ g Gate }

func (h *Hook) gate() *Gate { return &h.g }

// Hooked is a type that embeds [Hook].
type Hooked interface{ gate() *Gate }

// Of returns h's gate.
func Of(h Hooked) *Gate { return h.gate() }

// Drivers returns the devices that were bound to g. The slice is constant.
func (g *Gate) Drivers() []Driver {
	if p := g.drivers.Load(); p != nil {
		return *p
	}
	return nil
}

// Bind makes those who wait at g drive d.
func (g *Gate) Bind(d Driver) {
	if slices.Contains(g.Drivers(), d) {
		return
	}
	g.mu.Lock()
	bound := slices.DeleteFunc(slices.Clone(g.Drivers()), func(o Driver) bool { return o == d || o.Closed() })
	bound = append(bound, d)
	g.drivers.Store(&bound)
	g.mu.Unlock()
	g.WakeAll() // they park again, on d too
}

// Wait returns nil once ready reports true, or ctx's error.
func (g *Gate) Wait(ctx context.Context, ready func() bool) error {
	for !ready() {
		drivers := g.Drivers()
		if Spin(ctx, drivers, ready) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if done, err := g.Park(ctx, ready); done {
			return err
		}
	}
	return nil
}

// Spin drives the devices that nobody else spins on, until ready reports true,
// they have been idle for a while, or ctx ends. It returns ready's last answer.
func Spin(ctx context.Context, drivers []Driver, ready func() bool) bool {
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

// Park sleeps until it is woken. It reports whether the wait is over.
func (g *Gate) Park(ctx context.Context, ready func() bool) (bool, error) {
	s := g.enqueue()

	// A waker that missed the count in enqueue made its change before, so
	// ready and Drivers see it.
	var err error
	done := ready()
	if !done {
		drivers := g.Drivers()
		for _, d := range drivers {
			d.Parked(+1)
		}
		woken := true
		if cancel := ctx.Done(); cancel == nil {
			<-s.wake
		} else {
			select {
			case <-s.wake:
			case <-cancel:
				woken, err = false, ctx.Err()
			}
		}
		for _, d := range drivers {
			d.Parked(-1)
		}
		done = !woken
	}
	g.mu.Lock()
	unused := done && !s.queued
	if unused {
		<-s.wake
	} else if s.queued {
		g.dequeue(s)
	}
	s.next, g.spare = g.spare, s
	g.mu.Unlock()
	if unused { // pass on a wake-up that may have been meant for another
		g.WakeOne()
	}
	return done, err
}

// WakeOne wakes the goroutine that has been parked longest, and reports
// whether there was one.
func (g *Gate) WakeOne() bool { return g.parked.Load() != 0 && g.wake(false) }

// WakeAll wakes every parked goroutine, and reports whether there was one.
func (g *Gate) WakeAll() bool { return g.parked.Load() != 0 && g.wake(true) }

func (g *Gate) wake(all bool) (woke bool) {
	g.mu.Lock()
	for g.first != nil && (all || !woke) {
		s := g.first
		g.dequeue(s)
		s.wake <- struct{}{}
		woke = true
	}
	g.mu.Unlock()
	return woke
}

func (g *Gate) enqueue() *sleeper {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.spare
	if s == nil {
		s = &sleeper{wake: make(chan struct{}, 1)}
	}
	g.spare = s.next
	s.prev, s.next, s.queued = g.last, nil, true
	if g.last == nil {
		g.first = s
	} else {
		g.last.next = s
	}
	g.last = s
	g.parked.Add(1)
	return s
}

func (g *Gate) dequeue(s *sleeper) {
	if s.prev == nil {
		g.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		g.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.prev, s.next, s.queued = nil, nil, false
	g.parked.Add(-1)
}
