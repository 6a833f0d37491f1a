package simtest

import (
	"errors"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// actions is all that a rank's program can do.
var actions = []struct {
	weight int
	do     func(*rank)
}{
	{120, (*rank).send},
	{120, (*rank).receive},
	{100, (*rank).sendActive},
	{100, (*rank).access},
	{30, (*rank).fetchAdd},
	{30, (*rank).probe},
	{30, (*rank).cancel},
	{20, (*rank).sendBatch},
	{20, (*rank).popIncoming},
	{20, (*rank).releaseKept},
	{20, (*rank).openDevice},
	{10, (*rank).deregister},
	{10, (*rank).flush},
	{10, (*rank).checkBudget},
	{5, (*rank).register},
	{5, (*rank).installLateHandler},
	{3, (*rank).sendToNobody},
	{3, (*rank).flood},
	{3, (*rank).killSomebody},
	{3, (*rank).leaveEarly},
}

// step does one thing of the rank's program, and reports whether that or the
// library got anywhere.
func (r *rank) step() (busy bool) {
	r.steps++
	if r.gone {
		return false
	}
	if r.left > 0 && r.oneIn(2) {
		r.act()
		if r.left--; r.left == 0 {
			r.checkBudget()
			if r.oneIn(12) {
				r.leaveEarly()
			}
		}
		return true
	}
	if r.left == 0 {
		r.openDevice()
		r.insist()
		if !r.drain() {
			r.installLateHandler()
			r.popIncoming()
		}
	}
	busy = r.progress()
	r.popCompletions()
	return busy
}

func (r *rank) act() {
	total := 0
	for _, weight := range r.weights {
		total += weight
	}
	n := r.rng.IntN(total)
	for i, weight := range r.weights {
		if n -= weight; n < 0 {
			actions[i].do(r)
			return
		}
	}
}

func (r *rank) progress() (busy bool) {
	r.call(func() {
		busy = r.manual && r.rt.Progress()
		if r.second != nil && r.exclusive {
			busy = r.second.Progress() || busy
		}
	})
	return busy
}

func (r *rank) popCompletions() {
	for s, ok := r.completions.Pop(); ok; s, ok = r.completions.Pop() {
		r.signal(s)
	}
}

func (r *rank) addDevice(team *lci.Team) {
	q := cq.New()
	r.devices, r.incoming = append(r.devices, team), append(r.incoming, q)
	r.call(func() { team.HandleQueue(tagQueue, q) })
}

func (r *rank) openDevice() {
	if len(r.devices) == r.plan.devices {
		return
	}
	open := r.rt.NewDevice
	if r.exclusive {
		open = r.rt.NewExclusiveDevice
	}
	var err error
	if r.call(func() { r.second, err = open() }); err != nil {
		r.failf("rank %d: opening a device: %w", r.id, err)
		return
	}
	r.addDevice(r.second.Team)
}

func (r *rank) checkBudget() {
	var stats lci.DeviceStats
	r.call(func() { stats = r.rt.Device(0).Stats() })
	if stats.HeldBytes > r.budget {
		r.failf("rank %d holds %d bytes, over its budget of %d", r.id, stats.HeldBytes, r.budget)
	}
}

// insist tries to send to the victim until it is told of its end, which a post
// must not put off for ever by saying Retry.
func (r *rank) insist() {
	if v := r.victim; v != nil && (v.killed || v.closed) && !r.toldOfVictim {
		o := r.newMessage(cq.Send, 0, v.id, 0, 0)
		r.postMessage(o, try)
		r.toldOfVictim = o.err != nil
	}
}

// killSomebody kills a rank, which may be in the middle of a call.
func (r *rank) killSomebody() {
	if r.victim != nil || r.job == nil {
		return
	}
	v := pick(r.rng, r.ranks...)
	r.victim, v.gone, v.killed = v, true, true
	r.note(&op{rank: v}, "kill", v.id)
	r.call(func() { r.job.Kill(v.id) })
}

// leaveEarly closes the runtime right after some sends, with whatever else is
// under way.
func (r *rank) leaveEarly() {
	for range r.rng.IntN(4) {
		r.postMessage(r.newMessage(cq.PutB, 0, r.anyPeer(), tagPlain, 8), queue)
	}
	if r.victim == nil && r.mayBlock(0) {
		r.victim = r
		r.note(&op{rank: r}, "early close", r.id)
		r.close()
	}
}

func (r *rank) close() {
	var err error
	r.gone, r.blocked = true, true
	if r.lockstep && r.second != nil { // the runtime would close it on another goroutine
		r.closingSecond = true
		r.call(func() { err = r.second.Close() })
		r.closingSecond = false
	}
	r.call(func() { err = errors.Join(err, r.rt.Close()) })
	r.closed, r.blocked, r.closeErr = true, false, err
	r.popCompletions()
	r.popIncoming()
	r.releaseKept()
	// A rank can drop only what it sent to itself, or to one that has died.
	if err != nil && !r.killed && (r.victim == nil || !r.unheard) && (r.victim != r || !r.sentToSelf()) {
		r.failf("rank %d: closing: %w", r.id, err)
	}
	for _, o := range r.ops {
		if o.rank == r && !r.soon(func() bool { return o.ended }) {
			r.failf("%v: still open after Close", o)
		}
	}
}

func (r *rank) sentToSelf() bool {
	for _, o := range r.ops {
		if o.rank == r && o.peer == r.id && o.kind != cq.Recv && o.err != nil {
			return true
		}
	}
	return false
}
