package proto

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/lci/internal/match"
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
	waiting fifo[*arrival]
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
//
//go:noinline
func (d *Device) dispatch(limit int) {
	if len(d.idleRunners) == 0 {
		d.idleRunners = append(d.idleRunners, new(runner))
	}
	self := d.idleRunners[len(d.idleRunners)-1]
	d.idleRunners = d.idleRunners[:len(d.idleRunners)-1]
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
		a := d.ready.pop()
		if other := d.runner(a.entry.Key); other != nil {
			other.waiting.push(a)
			d.retryStarved()
			continue
		}
		self.key = a.entry.Key
		d.runners = append(d.runners, self)
		for d.run(a); !self.waiting.empty(); {
			d.run(self.waiting.pop())
		}
		d.unlist(self)
	}
	returned = true
	d.retire(self)
}

func (d *Device) run(a *arrival) {
	fn, packet := a.to.Func, a.packet
	m := handlers.Message{Kind: a.kind, Rank: a.rank, Tag: a.entry.Key.Tag, Device: d.index, Data: a.data, Parts: a.parts, Packet: packet}
	d.freeArrival(a)
	if d.retryAll.Load() {
		d.rouse() // the handler may wait for what that starts
	}
	d.unlock()
	fn(m)
	_ = packet.Release() // unless the handler kept it
	d.lock()
}

func (d *Device) unlist(r *runner) {
	last := len(d.runners) - 1
	if i := slices.Index(d.runners, r); i >= 0 {
		d.runners[i], d.runners = d.runners[last], d.runners[:last]
	}
}

// retire ends a goroutine's turn at dispatch.
func (d *Device) retire(r *runner) {
	if !r.waiting.empty() { // they are older than any that are ready
		for !d.ready.empty() {
			r.waiting.push(d.ready.pop())
		}
		d.ready, r.waiting = r.waiting, d.ready
	}
	d.unlist(r)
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

// inHandler reports whether the calling goroutine is within dispatch.
func inHandler() bool {
	var pcs [64]uintptr
	for skip := 2; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs[:])
		for _, pc := range pcs[:n] {
			if runtime.FuncForPC(pc-1).Entry() == dispatchEntry {
				return true
			}
		}
		if n < len(pcs) {
			return false
		}
	}
}

var dispatchEntry uintptr

func init() { dispatchEntry = reflect.ValueOf((*Device).dispatch).Pointer() }
