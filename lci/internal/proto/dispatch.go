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
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/goroutine"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/pool"
)

const (
	// dispatchBatch bounds the handlers that a goroutine runs before it looks
	// to its own business again.
	dispatchBatch = 256
	unlimited     = math.MaxInt
	// stuckAfter is how long a handler may run before others are started
	// beside it.
	stuckAfter = 500 * time.Microsecond
)

// dispatcher is a device's state for running the program's functions, which it
// does with its lock released.
type dispatcher struct {
	ready   fifo[*arrival]
	signals fifo[deferredSignal]
	// runners are the handlers that run now, and dispatchers the goroutines in
	// dispatch.
	runners     []*runner
	idleRunners []*runner
	dispatchers int

	worker   func()
	starting bool // a worker has been started, and has not run yet
	// dispatched counts calls. It was seen at the time seenAt.
	dispatched, seen uint64
	seenAt           time.Duration
}

type deferredSignal struct {
	comp cq.Completion
	st   cq.Status
}

// A runner runs the messages of one source and tag.
type runner struct {
	key     match.Key
	waiting []*arrival
	storage [64]*arrival
	// running belongs to the runner's goroutine, which has begun so many.
	running []*arrival
	begun   int

	goroutine atomic.Uint64 // zero while it is idle
	older     *runner       // of any device; constant
}

// due reports whether a function waits to be run.
func (d *Device) due() bool { return !d.ready.empty() || !d.signals.empty() }

func (d *Device) runner(key match.Key) *runner {
	for _, r := range d.runners {
		if r.key == key {
			return r
		}
	}
	return nil
}

// dispatch runs up to limit functions, and those that queue behind them.
func (d *Device) dispatch(limit int) {
	if len(d.idleRunners) == 0 {
		d.idleRunners = append(d.idleRunners, d.rt.newRunner())
	}
	self := d.idleRunners[len(d.idleRunners)-1]
	d.idleRunners = d.idleRunners[:len(d.idleRunners)-1]
	self.goroutine.Store(goroutine.Self())
	d.dispatchers++
	returned := false
	defer func() {
		if !returned { // runtime.Goexit, as in a test's Fatal
			d.lock()
			d.retire(self)
			d.release()
		}
	}()
	defer crashOnPanic("a handler")
	for ; limit > 0 && d.due(); limit-- {
		d.dispatched++
		if !d.signals.empty() {
			s := d.signals.pop()
			d.unlock()
			s.comp.Signal(s.st)
			d.lock()
		}
		if d.ready.empty() {
			continue
		}
		key := d.ready.peek().entry.Key
		r := d.runner(key)
		for to := cmp.Or(r, self); limit > 0 && !d.ready.empty() && d.ready.peek().entry.Key == key; limit-- {
			to.waiting = append(to.waiting, d.ready.pop())
		}
		if r != nil {
			d.retryStarved()
			continue
		}
		self.key = key
		d.runners = append(d.runners, self)
		for len(self.waiting) > 0 {
			d.run(self)
		}
		d.unlist(self)
	}
	returned = true
	d.retire(self)
}

// run runs the messages that wait for r, unlocking once for all the small ones.
func (d *Device) run(r *runner) {
	n := 1
	for n < len(r.waiting) && n < dispatchBatch && r.waiting[n-1].pulled+r.waiting[n].pulled == 0 {
		n++
	}
	r.running = append(r.running, r.waiting[:n]...)
	if r.waiting = r.waiting[n:]; len(r.waiting) == 0 {
		r.waiting = r.storage[:0]
	}
	if d.unpull(r.running[0]); d.retryAll.Load() {
		d.rouse() // the handler may wait for what that starts
	}
	d.unlock()
	for _, a := range r.running {
		b := a.bundle
		if b == nil {
			r.begun++
			a.to.Func(handlers.Message{Kind: a.kind, Rank: a.rank, Tag: r.key.Tag, Device: d.index, Data: a.data, Parts: a.parts, Packet: a.packet})
			continue
		}
		for i := b.begun; i < b.n; i++ {
			var packet pool.Packet
			if b.begun++; a.kind != cq.IncomingMD {
				packet = b.packets[i]
			}
			a.to.Func(handlers.Message{Kind: a.kind, Rank: a.rank, Tag: r.key.Tag, Device: d.index, Data: b.data[i], Packet: packet})
		}
		r.begun++
	}
	d.lock()
	d.recycle(r)
}

// recycle frees the messages whose handlers r has begun.
func (d *Device) recycle(r *runner) {
	for _, a := range r.running[:r.begun] {
		d.reclaim(a)
		d.freeArrival(a)
	}
	r.running, r.begun = r.running[:copy(r.running, r.running[r.begun:])], 0
}

func (d *Device) unlist(r *runner) {
	last := len(d.runners) - 1
	if i := slices.Index(d.runners, r); i >= 0 {
		d.runners[i], d.runners = d.runners[last], d.runners[:last]
	}
}

// retire ends a goroutine's turn at dispatch.
func (d *Device) retire(r *runner) {
	if d.recycle(r); len(r.running)+len(r.waiting) > 0 { // they are older than any that are ready
		d.ready = fifo[*arrival]{items: slices.Concat(r.running, r.waiting, d.ready.items[d.ready.head:])}
		r.running, r.waiting = nil, nil
	}
	d.unlist(r)
	r.goroutine.Store(0)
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

// crashOnPanic, when deferred, makes a panic end the process. The goroutine may
// be anybody's that drove progress, and its recover must not hide the panic.
func crashOnPanic(where string) {
	if cause := recover(); cause != nil {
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
