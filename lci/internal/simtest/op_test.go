package simtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// An op is one operation. It checks that the operation ends exactly once, and
// only with an error that has a reason.
type op struct {
	id, device, peer, size int
	rank                   *rank
	kind                   cq.Kind
	tag                    uint64
	buf                    []byte // wiped at the end

	// must is an error that the operation has to end with, and may one that it
	// can. The errors of ranks that are gone need neither.
	must, may error
	// atEnd runs once, unless the post said Retry; undo runs if it is sure that
	// nothing happened.
	atEnd func(lci.Status)
	undo  func()

	region       *region
	request      lci.Request
	signalsQueue bool
	returned     bool
	result       lci.Result
	ended        bool
	err          error
	// awaitsNotice says that the operation's notification has yet to come.
	awaitsNotice bool
	atNotice     func()
}

func (o *op) String() string {
	return fmt.Sprintf("op %d (%v of rank %d, device %d, peer %d, tag %d, %d bytes)", o.id, o.kind, o.rank.id, o.device, o.peer, int64(o.tag), o.size)
}

func (r *rank) newOp(kind cq.Kind, device, peer int, tag uint64, size int) *op {
	o := &op{id: len(r.ops), rank: r, kind: kind, device: device, peer: peer, tag: tag, size: size}
	r.ops = append(r.ops, o)
	return o
}

// A way is one of the three ways to post.
type way int

const (
	try way = iota
	queue
	block
)

func (r *rank) anyWay(device int) way {
	if r.mayBlock(device) && r.oneIn(8) {
		return block
	}
	return pick(r.rng, try, queue)
}

// mayBlock reports whether the other ranks will go on while r waits. Two ranks
// that wait on different devices might each need the other's.
func (r *rank) mayBlock(device int) bool { return !r.nested && (r.lockstep || device == 0) }

// wait runs a blocking call, with a context that ends sooner or later.
func (r *rank) wait(call func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.patience, r.giveUp = r.rng.IntN(pick(r.rng, 3, 60)), cancel
	if !r.lockstep {
		defer time.AfterFunc(time.Duration(r.patience)*20*time.Microsecond, cancel).Stop()
	}
	r.blocked = true
	r.call(func() { call(ctx) })
	r.blocked, r.giveUp = false, nil
}

// completion returns a queue or a function for o to signal.
func (o *op) completion() cq.Completion {
	r := o.rank
	if o.signalsQueue = r.oneIn(2); o.signalsQueue {
		return r.completions
	}
	return cq.Func(func(s lci.Status) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.signal(s)
	})
}

func (o *op) post(how way, post func(cq.Completion, ...lci.Option) (lci.Result, error)) {
	r, opts := o.rank, []lci.Option{lci.WithValue(o)}
	var result lci.Result
	var err error
	o.rank.note(o, "post", int(how))
	if how == block {
		o.may = errors.Join(o.may, context.Canceled)
		r.wait(func(ctx context.Context) { result, err = post(nil, append(opts, lci.Blocking(ctx))...) })
		if result == lci.Posted || result == lci.Retry {
			r.failf("%v: a blocking post said %v", o, result)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			o.undo = nil // it may have got some way
		}
		o.finishPost(result, err)
		return
	}
	if how == queue {
		opts = append(opts, lci.Queued())
	}
	c, always := o.completion(), r.oneIn(4)
	if always {
		opts = append(opts, lci.AlwaysSignal())
	}
	r.call(func() { result, err = post(c, opts...) })
	if how == queue && result == lci.Retry || always && result == lci.Done {
		r.failf("%v: said %v against its options", o, result)
	}
	o.finishPost(result, err)
}

func (o *op) finishPost(result lci.Result, err error) {
	o.returned, o.result = true, result
	switch {
	case (err == nil) == (result == 0):
		o.rank.failf("%v: returned %v and %v", o, result, err)
	case result == lci.Posted:
	case o.ended:
		o.rank.failf("%v: was signalled, and returned %v, %v", o, result, err)
	case result == lci.Retry:
		o.rank.note(o, "Retry", 0)
		o.ended = true
		clear(o.buf)
		o.withdraw()
	default:
		if o.end(lci.Status{Rank: o.peer, Err: err}); err != nil {
			o.withdraw()
		}
	}
}

func (o *op) withdraw() {
	if undo := o.undo; undo != nil {
		o.undo = nil
		undo()
	}
}

func (r *rank) signal(s lci.Status) {
	o, _ := s.Value.(*op)
	switch {
	case o == nil || o.rank != r || s.Kind != o.kind:
		r.failf("rank %d got the status of a %v with the value %v", r.id, s.Kind, s.Value)
	case o.ended || o.returned && o.result != lci.Posted:
		r.failf("%v: a signal too many, with error %v", o, s.Err)
	case o.kind != cq.Recv && (s.Rank != o.peer || s.Len != o.size || o.region == nil && s.Tag != o.tag):
		r.failf("%v: its status has rank %d, tag %d and length %d", o, s.Rank, s.Tag, s.Len)
	default:
		o.end(s)
	}
}

func (o *op) end(s lci.Status) {
	r := o.rank
	o.ended, o.err = true, s.Err
	r.note(o, outcome(s.Err), s.Len)
	if *showSteps && s.Err != nil {
		fmt.Println("\t", s.Err)
	}
	if !o.allows(s) {
		r.failf("%v: ended with error %v; want %v", o, s.Err, o.must)
	}
	if o.atEnd != nil {
		o.atEnd(s)
	}
	clear(o.buf)
}

// reasons are the errors that an operation can be told to expect.
var reasons = []error{context.Canceled, lci.ErrTruncated, lci.ErrRefused, lci.ErrBadHandle, lci.ErrRange, lci.ErrReadOnly,
	lci.ErrInvalid, lci.ErrPeerClosed, lci.ErrClosed}

func outcome(err error) string {
	if err == nil {
		return "success"
	}
	for _, reason := range reasons {
		if errors.Is(err, reason) {
			return reason.Error()
		}
	}
	return "death"
}

func (o *op) allows(s lci.Status) bool {
	r := o.rank
	if s.Err == nil {
		return o.must == nil
	}
	if dead, ok := errors.AsType[*lci.PeerError](s.Err); ok {
		named := dead.Rank == o.peer || o.peer == lci.AnyRank && dead.Rank == s.Rank
		return named && (r.ranks[dead.Rank].gone || r.killed)
	}
	if o.region != nil && !o.region.readable() && errors.Is(s.Err, lci.ErrBadHandle) {
		return true
	}
	for _, reason := range reasons {
		if errors.Is(s.Err, reason) && (errors.Is(o.must, reason) || errors.Is(o.may, reason)) {
			return true
		}
	}
	return r.gone && errors.Is(s.Err, lci.ErrClosed)
}

// due reports whether the job has to wait for something of o. Receives need no
// message to come, but have to end if their source has gone.
func (o *op) due() bool {
	w := o.rank.world
	peerGone := o.peer >= 0 && o.peer < w.size && w.ranks[o.peer].gone
	if o.kind == cq.Recv {
		return !o.ended && peerGone
	}
	return !o.ended || o.awaitsNotice && o.err == nil && !peerGone && !o.rank.gone
}
