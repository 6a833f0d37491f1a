package main

import (
	"context"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A waiter is the completion object that -completion asks for, and the way to
// wait on it.
type waiter struct {
	ctx context.Context
	on  *lci.Device
	c   cq.Completion
	// try and queued are the options of a post's first attempt, and of the one
	// after a Retry.
	try, queued []lci.Option

	// poll takes the signals that have come, and reports whether want of them
	// have. Without block, which waits for that, the waiter drives the device.
	poll      func() bool
	block     func() error
	want, got uint64
	err       error
}

// waiter returns one for rounds of n posts on dev, each with opts.
func (b *bench) waiter(dev *lci.Device, n int, opts ...lci.Option) *waiter {
	w := &waiter{ctx: b.ctx, on: dev}
	switch b.completion {
	case "counter":
		w.useCounter()
	case "queue":
		w.useQueue(n, w.take)
	case "sync":
		w.useSync(n)
		opts = append(opts, lci.AlwaysSignal())
	case "handler":
		w.useHandler()
	case "channel":
		w.useChannel(n)
	}
	if b.exclusive {
		w.block = nil
	}
	w.try, w.queued = opts, append([]lci.Option{lci.Queued()}, opts...)
	return w
}

// wait waits for n further signals.
func (w *waiter) wait(n int) (err error) {
	if n == 0 {
		return nil
	}
	w.want += uint64(n)
	if w.block != nil {
		err = w.block()
	} else {
		err = w.on.ProgressUntil(w.ctx, w.poll)
	}
	if err != nil {
		return err
	}
	return w.err
}

// take counts statuses, and reports whether they were the last.
func (w *waiter) take(statuses []cq.Status) bool {
	for i := range statuses {
		if err := statuses[i].Err; err != nil {
			w.err = err
		}
	}
	w.got += uint64(len(statuses))
	return w.got >= w.want
}

func (w *waiter) useCounter() {
	c := new(cq.Counter)
	w.c = c
	w.block = func() error { return c.Wait(w.ctx, w.want) }
	w.poll = func() bool {
		if c.Count() < w.want {
			return false
		}
		w.err = c.Err()
		return true
	}
}

func (w *waiter) useQueue(n int, take func([]cq.Status) bool) *cq.Queue {
	q, statuses := cq.New(), make([]cq.Status, n)
	w.c = q
	w.poll = func() bool { return take(statuses[:q.PopBatch(statuses)]) }
	w.block = func() error {
		for {
			n, err := q.WaitBatch(w.ctx, statuses)
			if take(statuses[:n]) || err != nil {
				return err
			}
		}
	}
	return q
}

func (w *waiter) useSync(n int) {
	s, statuses := cq.NewSync(n), make([]cq.Status, 0, n)
	w.c = s
	w.poll = func() bool {
		round, _ := s.Test(statuses)
		return w.take(round)
	}
	w.block = func() error {
		_, err := s.Wait(w.ctx, statuses)
		return err
	}
}

func (w *waiter) useHandler() {
	var t tally
	w.c = cq.Func(func(s cq.Status) { t.add(s.Err) })
	w.poll = func() (done bool) {
		done, w.err = t.reached(w.want)
		return done
	}
}

func (w *waiter) useChannel(n int) {
	c := cq.NewChan(n)
	w.c = c
	w.block = func() error {
		for !w.take([]cq.Status{<-c.C}) {
			continue
		}
		return nil
	}
	w.poll = func() bool {
		for len(c.C) > 0 {
			w.take([]cq.Status{<-c.C})
		}
		return w.got >= w.want
	}
}

// A tally is how handlers, which run on any goroutine, tell of their work.
type tally struct {
	count atomic.Uint64
	err   atomic.Pointer[error]
}

func (t *tally) add(err error) {
	if err != nil {
		failure := err // only this copy escapes
		t.err.CompareAndSwap(nil, &failure)
	}
	t.count.Add(1)
}

// reached reports whether the count is n, or an error has ended the wait.
func (t *tally) reached(n uint64) (bool, error) {
	done := t.count.Load() >= n
	if err := t.err.Load(); err != nil {
		return true, *err
	}
	return done, nil
}
