package main

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// An inbox sorts active messages by their lane, and then by their sender.
type inbox [][]arrivals

type arrivals struct {
	*link
	pending int // of the current window
}

func (b *bench) inbox(links []*link) inbox {
	in := make(inbox, b.lanes)
	for lane := range in {
		in[lane] = make([]arrivals, b.team.Size())
	}
	for _, l := range links {
		in[l.tag/2][l.peer] = arrivals{l, len(l.slots)}
	}
	return in
}

// route has set give each link's tag a route, which lasts for the trial.
func (b *bench) route(links []*link, set func(*link)) {
	for _, l := range links {
		set(l)
		b.afterTrial(func() error {
			l.dev.HandleFunc(l.tag, nil)
			return nil
		})
	}
}

// take consumes a message, and reports whether it completes a window.
func (in inbox) take(kind cq.Kind, rank int, tag uint64, data []byte) (last bool, err error) {
	a := &in[tag/2][rank]
	if a.inspect && kind != cq.Notification {
		err = a.read(data)
	}
	if a.pending--; a.pending > 0 {
		return false, err
	}
	a.pending = len(a.slots)
	return true, err
}

// A handlerReceiver takes active messages and notifications in a handler.
type handlerReceiver struct {
	waiter
	windows int
}

func (b *bench) handlerReceiver(links []*link) receiver {
	r := &handlerReceiver{waiter{ctx: b.ctx, on: links[0].dev}, len(links)}
	var windows tally
	r.poll = func() (done bool) {
		done, r.err = windows.reached(r.want)
		return done
	}
	in := b.inbox(links)
	b.route(links, func(l *link) {
		l.dev.HandleFunc(l.tag, func(m lci.Message) {
			if last, err := in.take(m.Kind, m.Rank, m.Tag, m.Data); last || err != nil {
				windows.add(err)
			}
		})
	})
	return r
}

func (*handlerReceiver) start() error    { return nil }
func (r *handlerReceiver) finish() error { return r.wait(r.windows) }

// A queueReceiver takes active messages and notifications from a queue.
type queueReceiver struct {
	waiter
	messages int
}

func (b *bench) queueReceiver(links []*link) receiver {
	r := &queueReceiver{waiter{ctx: b.ctx, on: links[0].dev}, len(links) * len(links[0].slots)}
	in := b.inbox(links)
	q := r.useQueue(r.messages, func(statuses []cq.Status) bool {
		for i := range statuses {
			s := &statuses[i]
			if _, err := in.take(s.Kind, s.Rank, s.Tag, s.Data); err != nil {
				s.Err = err
			}
			if s.Kind != cq.IncomingMD {
				_ = s.Packet.Release() // an empty message may have none
			}
		}
		return r.take(statuses)
	})
	if b.exclusive {
		r.block = nil
	}
	b.route(links, func(l *link) { l.dev.HandleQueue(l.tag, q) })
	return r
}

func (*queueReceiver) start() error    { return nil }
func (r *queueReceiver) finish() error { return r.wait(r.messages) }
