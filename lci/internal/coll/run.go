package coll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
)

// A run is one collective under way. One goroutine at a time advances it: the
// caller of a blocking one, or else whoever ends its last pending message.
type run struct {
	team *Team
	// seq is the collective's place in the team's order, and its messages' tag.
	seq uint64
	// form is that of the call. The ride, spine and kernel outlast the run, and
	// serve the next call of that form if it has this layout, which may be nil.
	form   form
	layout *layout
	ride
	dst, src []byte
	// err is what was wrong with this rank's arguments.
	err error

	// ctx is set if the run is blocking. Otherwise its end goes to done.
	ctx       context.Context
	done      cq.Completion
	doneValue any

	// The spine's value so far is header and the payload of value, which starts
	// in outbox. The messages of the current round arrive in inbox.
	spine         []round
	header        header
	value         []byte
	outbox, inbox []byte
	plan
	// round counts the spine's rounds that are over, and next the steps that have
	// started. waiting says that the next round has started.
	round, next int
	waiting     bool
	// spare says that the run holds its team's claim on the spare.
	spare bool

	// The messages of a blocking run end in ended, and open counts them. Those
	// of another signal the run itself, and pending counts them, plus one while
	// a goroutine is advancing it.
	ended   cq.Queue
	open    int
	pending atomic.Int32
}

// advance works until the run is over, and returns true, or until it has left
// the rest to the signal of a pending message.
func (r *run) advance() (over bool, err error) {
	for r.round < len(r.spine) {
		round := &r.spine[r.round]
		if !r.waiting && !r.team.broken(r.seq) {
			if r.waiting = true; !r.exchange(round) {
				return false, nil
			}
		}
		// A message that fails breaks the team before it ends.
		if r.team.broken(r.seq) {
			return r.abandon()
		}
		r.merge(round)
		r.round, r.waiting = r.round+1, false
	}
	if r.next == 0 {
		if err := r.verdict(); err != nil {
			return true, err
		}
		if r.size > 0 {
			r.alight()
		}
	}
	for {
		if r.team.broken(r.seq) {
			return r.abandon()
		}
		if r.next == len(r.steps) {
			return true, nil
		}
		s := &r.steps[r.next]
		switch r.next++; s.action {
		case doSend:
			r.send(s.arg, s.a)
		case doRecv:
			r.recv(s.arg, s.dst, r.steps[r.next].action == doWait)
		case doWait:
			if !r.settle() {
				return false, nil
			}
		default:
			r.local(s)
		}
	}
}

// slot returns the ith message of the inbox.
func (r *run) slot(i int) []byte {
	return r.inbox[i*aligned(lead+len(r.value))+lead:][:len(r.value)]
}

// exchange starts the messages of a round, and settles them.
func (r *run) exchange(round *round) (settled bool) {
	out := r.value
	if r.header.write(out); r.header.empty() {
		out = out[:headerSize]
	}
	if need := len(round.from) * aligned(lead+len(r.value)); need > len(r.inbox) {
		r.inbox = make([]byte, need)
	}
	if r.ctx != nil && len(round.to) == 1 && len(round.from) == 1 {
		if sent, err := r.team.ch.Swap(r.ctx, round.to[0], r.seq, out, r.slot(0), round.side == whole); sent {
			if err != nil {
				r.team.lose(r.seq, round.to[0], err)
			}
			return true
		}
	}
	for _, peer := range round.to {
		r.send(peer, out)
	}
	for i, peer := range round.from {
		r.recv(peer, r.slot(i), i == len(round.from)-1)
	}
	if r.open > 1 {
		r.team.ch.Muster(r.missing)
	}
	return r.settle()
}

// merge takes in the messages of a round. One that was too long, and so cut
// short, has a header that does not agree.
func (r *run) merge(round *round) {
	for i, peer := range round.from {
		in := r.slot(i)
		h, mine, theirs := readHeader(in), r.value[headerSize:], in[headerSize:]
		switch {
		case !r.header.agrees(h):
			r.header = r.header.against(h, r.team.ch.Group.Rank(), peer)
		case h.empty() || len(mine) == 0:
		case round.side == whole || r.kernel == nil:
			if r.header = h; round.last {
				r.value = in
			} else {
				copy(mine, theirs)
			}
		default:
			into := mine
			if r.direct && r.round == len(r.spine)-1 {
				into = r.dst
			}
			if round.side == earlier {
				mine, theirs = theirs, mine
			}
			r.kernel(into, mine, theirs)
		}
	}
}

// send starts a message.
func (r *run) send(to int, data []byte) {
	posted, err := r.team.ch.Send(to, r.seq, data, r.expect())
	r.started(to, posted, err)
}

// recv starts a message, or receives it whole if the run would do nothing but
// wait for it.
func (r *run) recv(from int, buf []byte, last bool) {
	var comp cq.Completion
	if !last || r.ctx == nil || r.open > 0 {
		comp = r.expect()
	}
	posted, err := r.team.ch.Recv(r.ctx, from, r.seq, buf, comp)
	r.started(from, posted, err)
}

// expect returns the completion object of a message that is about to start.
func (r *run) expect() cq.Completion {
	if r.ctx != nil {
		return &r.ended
	}
	r.pending.Add(1)
	return r
}

func (r *run) started(peer int, posted bool, err error) {
	switch {
	case err != nil:
		r.team.lose(r.seq, peer, err)
		fallthrough
	case !posted:
		if r.ctx == nil {
			r.pending.Add(-1)
		}
	case r.ctx != nil:
		r.open++
	}
}

// Signal ends a message of a run that is not blocking.
func (r *run) Signal(s cq.Status) {
	if s.Err != nil {
		r.team.lose(r.seq, s.Rank, s.Err)
	}
	if r.pending.Add(-1) == 0 {
		r.resume()
	}
}

// settle reports whether all messages have ended, after waiting for them if
// the run is blocking. If not, the caller must not touch the run again.
func (r *run) settle() bool {
	if r.ctx != nil {
		if r.open > 0 {
			r.await()
		}
		return true
	}
	if r.pending.Add(-1) != 0 {
		return false
	}
	r.pending.Store(1)
	return true
}

// missing takes the messages of a blocking run that have ended, and counts the rest.
func (r *run) missing() int {
	for r.open > 0 {
		s, ok := r.ended.Pop()
		if !ok {
			break
		}
		if r.open--; s.Err != nil {
			r.team.lose(r.seq, s.Rank, s.Err)
		}
	}
	return r.open
}

func (r *run) await() {
	ready := func() bool { return r.missing() == 0 }
	device, gate := r.team.ch.Device, await.Of(&r.ended)
	if err := device.Wait(r.ctx, gate, ready); err != nil {
		r.team.fail(r.seq, err)
		_ = device.Wait(context.Background(), gate, ready) // only a context fails it
	}
}

// abandon ends a run that its team's failure has reached, once the messages
// that are still moving have let go of their buffers. Peers of its plan are
// told, since they may be waiting for it.
func (r *run) abandon() (over bool, err error) {
	if !r.settle() {
		return false, nil
	}
	var peers []int
	for i := range r.steps {
		if s := &r.steps[i]; s.action == doSend || s.action == doRecv {
			peers = append(peers, s.arg)
		}
	}
	f := r.team.failure.Load()
	r.team.tell(peers, f)
	if r.ctx != nil && r.ctx.Err() != nil && errors.Is(f.cause, r.ctx.Err()) {
		return true, r.ctx.Err()
	}
	return true, cmp.Or(r.team.ch.Err(), f.err)
}

// resume advances a run that is not blocking, and signals its end.
func (r *run) resume() {
	r.pending.Store(1)
	if over, err := r.advance(); over {
		device, done := r.team.ch.Device, r.done
		status := cq.Status{Kind: cq.Collective, Value: r.doneValue}
		status.Err = r.release(err)
		device.Signal(done, status)
	}
}

// release recycles the run, and returns its error with the collective's name.
func (r *run) release(err error) error {
	if err != nil {
		err = fmt.Errorf("%v: %w", r.form.kind, err)
	}
	r.reset()
	r.dst, r.src = nil, nil
	r.err, r.ctx, r.done, r.doneValue = nil, nil, nil, nil
	r.round, r.next, r.waiting = 0, 0, false
	r.team.recycle(r)
	return err
}
