package coll

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/lci/internal/proto"
)

// A Team is the state of one team's collectives on one device.
type Team struct {
	ch *proto.Channel
	// spare is the quickest run to reuse, for whoever sets claimed. Further ones,
	// and any with much scratch memory, are left in runs for the garbage collector.
	spare   *run
	claimed atomic.Bool
	runs    sync.Pool
	// seq counts the collectives that have started.
	seq     atomic.Uint64
	shrinks atomic.Uint64
	// layout is nil until the survey has ended, which opens gate.
	layout  atomic.Pointer[layout]
	gate    await.Gate
	failure atomic.Pointer[failure]

	mu      sync.Mutex
	started bool
	// deferred starts the collectives that were posted during the survey.
	deferred []func()
	// neighbours are the ranks of every spine that the team has had.
	neighbours []int
}

// The survey's own collectives come first in a team's order.
const (
	surveySeq = iota
	surveyedSeq
)

// Of returns the state of ep's team on its device.
func Of(ep proto.Endpoint) *Team {
	return ep.Group.State(ep.Device.Index(), func() any {
		t := &Team{ch: ep.Channel()}
		t.runs.New = func() any { return &run{team: t} }
		t.seq.Store(surveyedSeq)
		t.neighbours = blindLayout(ep.Group.Rank(), ep.Group.Size()).neighbours(nil)
		return t
	}).(*Team)
}

func (t *Team) newRun() *run {
	if t.claimed.Swap(true) {
		return t.runs.Get().(*run)
	}
	if t.spare == nil {
		t.spare = t.runs.Get().(*run)
		t.spare.spare = true
	}
	return t.spare
}

func (t *Team) recycle(r *run) {
	switch {
	case !r.spare:
		t.runs.Put(r)
		return
	case len(r.arena) > 2*pairSpineBytes || cap(r.steps) > window:
		t.spare, r.spare = nil, false
		t.runs.Put(r)
	}
	t.claimed.Store(false)
}

// Do runs a collective on the calling goroutine.
func (t *Team) Do(ctx context.Context, c *Call) error {
	seq, l := t.seq.Add(1), t.layout.Load()
	err := t.ch.Err()
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && l == nil {
		t.survey()
		err = t.ch.Device.Wait(ctx, &t.gate, func() bool { return t.layout.Load() != nil })
		l = t.layout.Load()
	}
	if err != nil {
		t.fail(seq, err)
		return fmt.Errorf("%v: %w", c.Kind, err)
	}
	r := t.newRun()
	r.seq, r.ctx = seq, ctx
	r.prepare(c, l)
	_, err = r.advance()
	return r.release(err)
}

// Post starts a collective, whose end goes to done with value.
func (t *Team) Post(c *Call, done cq.Completion, value any) error {
	if err := t.ch.Adopt(done); err != nil {
		return err
	}
	seq := t.seq.Add(1)
	if t.layout.Load() != nil || !t.postpone(seq, *c, done, value) {
		t.start(seq, c, t.layout.Load(), done, value)
	}
	return nil
}

func (t *Team) start(seq uint64, c *Call, l *layout, done cq.Completion, value any) {
	r := t.newRun()
	r.seq, r.done, r.doneValue = seq, done, value
	r.prepare(c, l)
	r.resume()
}

// postpone has a collective start after the survey, unless that has ended.
func (t *Team) postpone(seq uint64, c Call, done cq.Completion, value any) bool {
	t.survey()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.layout.Load() != nil {
		return false
	}
	t.deferred = append(t.deferred, func() { t.start(seq, &c, t.layout.Load(), done, value) })
	return true
}

// survey starts, once, to find out where the team's ranks are. It ends with a
// barrier, so that no rank waits for another that does not know it for a
// neighbour yet, and would not tell it of a failure.
func (t *Team) survey() {
	t.mu.Lock()
	first := !t.started
	t.started = true
	t.mu.Unlock()
	if !first {
		return
	}
	t.ch.Route(t.noticeTag(), handlers.Route{Func: t.onNotice})
	me, n := t.ch.Group.Rank(), t.ch.Group.Size()
	blind := blindLayout(me, n)
	if n <= 2 {
		t.open(blind)
		return
	}
	all := make([]byte, 4*n)
	view[uint32](all)[me] = uint32(t.host()) // a collision costs only speed
	gather := &Call{Kind: Allgather, Elem: 4, Dst: all, Src: all[4*me:][:4]}
	t.start(surveySeq, gather, blind, cq.Func(func(cq.Status) {
		l := blind
		if !t.broken(surveySeq) {
			l = newLayout(me, view[uint32](all))
		}
		t.mu.Lock()
		t.neighbours = l.neighbours(t.neighbours)
		t.mu.Unlock()
		t.start(surveyedSeq, &Call{Kind: Barrier}, blind, cq.Func(func(cq.Status) { t.open(l) }), nil)
	}), nil)
}

func (t *Team) host() uint64 { return hashString(t.ch.Group.Runtime().Host()) }

// open ends the survey.
func (t *Team) open(l *layout) {
	t.mu.Lock()
	t.layout.Store(l)
	deferred := t.deferred
	t.deferred = nil
	t.mu.Unlock()
	t.gate.WakeAll()
	for _, start := range deferred {
		start()
	}
}
