package simtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/server/sim"
)

// A job hangs if it takes more than maxSteps in lockstep, or else maxTime.
const (
	maxSteps = 300_000
	maxTime  = time.Minute
)

// run runs the job of a plan, and returns the first promise that was broken.
func run(p plan) (w *world, err error) {
	p.manual = p.manual || p.lockstep
	w = &world{plan: p, rng: rand.New(rand.NewPCG(p.seed, 1)), byName: map[streamName]*stream{}, seen: coverage{}}
	defer func() {
		if v := recover(); v == errStop { //nolint:errorlint // it is not wrapped
			err = w.failure
		} else if v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	if err := w.open(); err != nil {
		return w, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lockstep {
		w.runInLockstep()
	} else {
		w.runConcurrently()
	}
	w.checkEnd()
	return w, w.failure
}

func (w *world) open() error {
	cfg := lci.Config{Budget: w.budget, MaxPutMD: maxPutMD, ManualProgress: w.manual, CloseTimeout: maxTime}
	if w.allocator {
		cfg.Allocator = allocate
	}
	if w.servers == "" {
		w.job = sim.New(w.size, w.network)
	} else {
		dir, err := os.MkdirTemp("", "simtest")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		cfg.Servers, cfg.Root, cfg.Size, cfg.Secret = w.servers, filepath.Join(dir, "root"), w.size, dir
	}
	errs := make([]error, w.size)
	var wg sync.WaitGroup
	for id := range w.size {
		r, cfg := &rank{world: w, id: id, left: w.actions, completions: cq.New()}, cfg
		w.ranks = append(w.ranks, r)
		open := func() { r.rt, errs[id] = cfg.Open(context.Background()) }
		if w.job == nil {
			cfg.Rank = id
			wg.Go(open)
			continue
		}
		if cfg.Network = w.job.Network(id); w.lockstep {
			cfg.Network = turnNetwork{cfg.Network, r}
		}
		open()
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.ranks {
		r.installHandlers()
		r.addDevice(r.rt.Team)
	}
	return nil
}

func (w *world) runConcurrently() {
	var wg sync.WaitGroup
	for _, r := range w.ranks {
		wg.Go(r.program)
	}
	if !w.soon(func() bool { return w.waitsFor() == nil }) && w.failure == nil {
		w.hang()
	}
	w.checkQuiet()
	w.over = true
	if w.failure == nil { // or else a rank may be stuck
		w.call(wg.Wait)
	}
}

// program is a rank's goroutine.
func (r *rank) program() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for idle := 0; !r.over; idle++ {
		if r.step() {
			idle = 0
		}
		if idle > 50 {
			r.call(func() { time.Sleep(20 * time.Microsecond) })
		} else {
			r.call(runtime.Gosched)
		}
		if r.gone && !r.closed {
			r.close()
		}
	}
	if !r.closed && r.failure == nil {
		r.close()
	}
}

// waitsFor returns something that has yet to happen, or nil.
func (w *world) waitsFor() any {
	for _, r := range w.ranks {
		if r.blocked || !r.gone && (r.left > 0 || len(r.devices) < w.devices || w.victim != nil && !r.toldOfVictim) {
			return fmt.Sprint("the program of rank ", r.id)
		}
	}
	for _, s := range w.streams {
		if w.awaited(s) {
			return s.sent[len(s.receipts)]
		}
	}
	for _, o := range w.ops {
		if o.due() && !o.rank.gone {
			return o
		}
	}
	return nil
}

func (w *world) hang() {
	var dump strings.Builder
	for _, s := range w.streams {
		if w.awaited(s) {
			fmt.Fprintf(&dump, "arrival of %v\n", s.sent[len(s.receipts)])
		}
	}
	for _, r := range w.ranks {
		// A blocked rank in lockstep has its device's lock further up the stack,
		// and Dump waits a while for a single owner.
		if r.blocked || r.closed || r.exclusive && r.second != nil && !*showSteps {
			fmt.Fprintf(&dump, "rank %d: blocked %t, closed %t\n", r.id, r.blocked, r.closed)
		} else {
			w.call(func() { _ = r.rt.Dump(&dump) })
		}
	}
	w.failf("the job hangs, waiting for %v, and for:\n%s", w.waitsFor(), &dump)
}

// checkQuiet checks a job in which nothing is under way.
func (w *world) checkQuiet() {
	for _, g := range w.regions {
		w.checkRegion(g)
	}
}

// checkEnd checks a job whose ranks have all closed.
func (w *world) checkEnd() {
	if w.failure != nil {
		return
	}
	for _, s := range w.streams {
		w.checkStream(s)
	}
	w.checkCounters()
	for _, g := range w.regions {
		if !g.allocated && !g.stale {
			clear(g.mem)
		}
	}
	if !w.arena.free() {
		w.failf("a buffer was written out of bounds, or after its operation had ended")
	}
	if w.job != nil && w.job.Usage().Mapped != 0 {
		w.failf("%d mappings are left after Close", w.job.Usage().Mapped)
	}
}

func (w *world) checkCounters() {
	var sent, received uint64
	for _, r := range w.ranks {
		for i := range r.devices {
			var stats lci.DeviceStats
			if !w.soon(func() bool { stats = r.rt.Device(i).Stats(); return stats.Packets == 0 }) {
				w.failf("rank %d: %d packets of device %d are out of their pool after Close", r.id, stats.Packets, i)
			}
			sent, received = sent+stats.Sent, received+stats.Received
		}
	}
	want := uint64(w.seen["notification"])
	for _, s := range w.streams {
		want += uint64(len(s.receipts))
	}
	if w.victim == nil && (sent != want || received != want) {
		w.failf("the counters say %d messages sent and %d received; there were %d", sent, received, want)
	}
}
