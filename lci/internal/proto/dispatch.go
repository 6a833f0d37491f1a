package proto

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/internal/goroutine"
	"github.com/golci/golci/lci/internal/match"
)

const (
	// dispatchBatch bounds the messages of a parcel, and the parcels that a
	// goroutine takes before it looks to its own business again.
	dispatchBatch = 256
	unlimited     = math.MaxInt
	// stuckAfter is how long a handler may run before others are started
	// beside it.
	stuckAfter = 500 * time.Microsecond
)

// dispatcher is a device's state for running the program's functions, which it
// does with its lock released.
type dispatcher struct {
	ready   parcels
	signals fifo[*deferredSignal]
	// runners are the handlers that run now, and dispatchers the goroutines in
	// dispatch.
	runners     []*runner
	idleRunners []*runner
	dispatchers int

	freeSignals *deferredSignal
	freeParcels *parcel
	// freeDeliveries is a list of idleDeliveries.
	freeDeliveries *delivery
	idleDeliveries int

	worker   func()
	starting bool // a worker has been started, and has not run yet
	// dispatched counts the rounds of dispatch. It was seen at the time seenAt.
	dispatched, seen uint64
	seenAt           time.Duration
}

type deferredSignal struct {
	comp cq.Completion
	st   cq.Status
	next *deferredSignal // while it is free
}

// A runner runs the messages of one source and tag.
type runner struct {
	key match.Key
	// The first that waits is being delivered, by the runner's goroutine alone.
	waiting parcels

	goroutine atomic.Uint64 // zero while it is idle
	older     *runner       // of any device; constant
}

// due reports whether a function waits to be run.
func (d *Device) due() bool { return d.ready.first != nil || !d.signals.empty() }

func (d *Device) runner(key match.Key) *runner {
	for _, r := range d.runners {
		if r.key == key {
			return r
		}
	}
	return nil
}

// dispatch runs up to limit signals and parcels, and those that queue behind them.
func (d *Device) dispatch(limit int) {
	if len(d.idleRunners) == 0 {
		d.idleRunners = append(d.idleRunners, d.rt.newRunner())
	}
	self := d.idleRunners[len(d.idleRunners)-1]
	d.idleRunners = d.idleRunners[:len(d.idleRunners)-1]
	fastmem.Publish(&self.goroutine, goroutine.Self()) // which only it looks for
	d.dispatchers++
	returned := false
	defer func() {
		if returned {
			return
		}
		crash(recover(), "a handler")
		d.lock() // after runtime.Goexit, as in a test's Fatal
		d.deserted = true
		d.retire(self)
		d.release()
	}()
	for ; limit > 0 && d.due(); limit-- {
		d.dispatched++
		if !d.signals.empty() {
			s := d.signals.pop()
			d.unlock()
			if f, ok := s.comp.(cq.Func); ok { // which saves a copy
				f(s.st)
			} else {
				s.comp.Signal(s.st)
			}
			d.lock()
			*s = deferredSignal{}
			s.next, d.freeSignals = d.freeSignals, s
		}
		if d.ready.first == nil {
			continue
		}
		key := d.ready.first.key
		r := d.runner(key)
		for to := cmp.Or(r, self); limit > 0 && d.ready.first != nil && d.ready.first.key == key; limit-- {
			to.waiting.push(d.ready.pop())
		}
		if r != nil {
			d.retryStarved()
			continue
		}
		self.key = key
		d.runners = append(d.runners, self)
		for k := self.waiting.first; k != nil; k = self.waiting.first {
			if d.unpull(&k.pulled); d.retryAll.Load() {
				d.rouse() // the handler may wait for what that starts
			}
			d.unlock()
			k.deliver()
			d.lock()
			d.freeParcel(self.waiting.pop())
		}
		d.unlist(self)
	}
	returned = true
	d.retire(self)
}

func (d *Device) unlist(r *runner) {
	last := len(d.runners) - 1
	if i := slices.Index(d.runners, r); i >= 0 {
		d.runners[i], d.runners = d.runners[last], d.runners[:last]
	}
}

// retire ends a goroutine's turn at dispatch.
func (d *Device) retire(r *runner) {
	if r.waiting.first != nil { // they are older than any that are ready
		for d.ready.first != nil {
			r.waiting.push(d.ready.pop())
		}
		d.ready, r.waiting = r.waiting, parcels{}
		d.unlist(r)
	}
	fastmem.Publish(&r.goroutine, 0)
	d.idleRunners = append(d.idleRunners, r)
	d.dispatchers--
	d.retryStarved()
	d.activity.WakeAll()
}

// staff sees that the functions that are due will run, for a goroutine that
// must not run them itself.
func (d *Device) staff() {
	if d.starting {
		return
	}
	if d.dispatchers > 0 {
		now := await.Now()
		if d.seen != d.dispatched {
			d.seen, d.seenAt = d.dispatched, now
		}
		if now-d.seenAt < stuckAfter {
			return
		}
	}
	d.starting, d.woke = true, true
	go d.worker()
}

func (d *Device) work() {
	d.lock()
	d.starting = false
	d.dispatch(unlimited)
	if d.dirty || d.retryAll.Load() {
		d.leave()
	} else {
		d.unlock()
	}
}

// crash makes a recovered panic, if there was one, end the process. The goroutine
// may be anybody's that drove progress, and its recover must not hide the panic.
func crash(cause any, where string) {
	if cause != nil {
		text := fmt.Sprintf("%v [in %s]\n\n%s", cause, where, debug.Stack())
		go func() { panic(text) }()
		select {}
	}
}

// newRunner returns a runner that inHandler knows of.
func (rt *Runtime) newRunner() *runner {
	for r := new(runner); ; {
		if r.older = rt.newestRunner.Load(); rt.newestRunner.CompareAndSwap(r.older, r) {
			return r
		}
	}
}

// inHandler reports whether the calling goroutine is within the dispatch of any
// device. It needs no lock.
func (rt *Runtime) inHandler() bool {
	self, r := goroutine.Self(), rt.newestRunner.Load()
	for r != nil && r.goroutine.Load() != self {
		r = r.older
	}
	return r != nil
}
