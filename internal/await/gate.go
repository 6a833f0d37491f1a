// Package await is how goroutines wait: they drive the devices that can end
// the wait, spin briefly, yield, and then park.
package await

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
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
	wake       Signal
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
		if done = !s.wake.Wait(ctx.Done()); done {
			err = ctx.Err()
		}
		for _, d := range drivers {
			d.Parked(-1)
		}
	}
	g.mu.Lock()
	unused := done && !s.queued
	if unused {
		s.wake.Wait(nil)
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

// HasSleepers reports whether a goroutine is parked, or makes its last check.
func (g *Gate) HasSleepers() bool { return g.parked.Load() != 0 }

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
		s.wake.Wake()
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
		s = &sleeper{wake: NewSignal()}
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
