package main

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A receiver takes one window from each of its links, round after round.
type receiver interface {
	// start posts the receives, if there are any to post.
	start() error
	// finish waits for the messages, and consumes them.
	finish() error
}

// receiver returns the one that -op needs.
func (b *bench) receiver(links ...*link) receiver {
	switch {
	case b.op == cq.Send && b.post == "blocking":
		return &blockingReceiver{b.ctx, links}
	case b.op == cq.Send:
		return b.postingReceiver(links)
	case b.completion == "queue":
		return b.queueReceiver(links)
	}
	return b.handlerReceiver(links)
}

type blockingReceiver struct {
	ctx   context.Context
	links []*link
}

func (*blockingReceiver) start() error { return nil }

func (r *blockingReceiver) finish() error {
	for _, l := range r.links {
		for i := range l.slots {
			if _, err := l.dev.Recv(r.ctx, l.peer, l.tag, l.slot(i)); err != nil {
				return err
			}
		}
	}
	return consumeAll(r.links)
}

func consumeAll(links []*link) error {
	for _, l := range links {
		if err := l.consumeAll(); err != nil {
			return err
		}
	}
	return nil
}

type postingReceiver struct {
	*waiter
	links    []*link
	messages int
	// posts has a batch for each link under -post batch.
	posts [][]lci.BatchOp
}

func (b *bench) postingReceiver(links []*link) receiver {
	r := &postingReceiver{links: links, messages: len(links) * len(links[0].slots)}
	r.waiter = b.waiter(links[0].dev, r.messages)
	if b.post == "batch" {
		for _, l := range links {
			r.posts = append(r.posts, l.batch(cq.Recv, r.c))
		}
	}
	return r
}

func (r *postingReceiver) start() error {
	for at, l := range r.links {
		if r.posts != nil {
			if _, err := l.dev.PostBatch(r.posts[at]); err != nil {
				return err
			}
			continue
		}
		team := l.dev.Team
		for i := range l.slots {
			if _, err := team.PostRecv(l.peer, l.tag, l.slot(i), r.c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *postingReceiver) finish() error {
	if err := r.wait(r.messages); err != nil {
		return err
	}
	return consumeAll(r.links)
}
