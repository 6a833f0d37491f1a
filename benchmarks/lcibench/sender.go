package main

import (
	"context"
	"errors"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/pool"
)

// A link is one rank's end of a flow.
type link struct {
	dev  *lci.Device
	peer int
	tag  uint64
	window
}

// link returns this rank's end of a lane's messages of size bytes, n at a
// time, from source. The other end is peer.
func (b *bench) link(dev *lci.Device, lane, source, peer int, mem []byte, n, size int) link {
	return link{dev, peer, 2 * uint64(lane), b.window(mem, n, b.flow(source, lane, size))}
}

// sendAck and awaitAck pass an empty message, under a tag that no data has.
func (l *link) sendAck(ctx context.Context) error { return l.dev.Send(ctx, l.peer, l.tag+1, nil) }

func (l *link) awaitAck(ctx context.Context) error {
	_, err := l.dev.Recv(ctx, l.peer, l.tag+1, nil)
	return err
}

// batch returns a post for each buffer of the window.
func (l *link) batch(kind cq.Kind, c cq.Completion) []lci.BatchOp {
	posts := make([]lci.BatchOp, len(l.slots))
	for i := range posts {
		posts[i] = lci.BatchOp{Kind: kind, Rank: l.peer, Tag: l.tag, Data: l.slots[i], Completion: c}
	}
	return posts
}

// A sender starts the operations of one window after another.
type sender struct {
	*link
	*waiter
	op       cq.Kind
	blocking bool
	// target is what puts and gets access.
	target remote
	// posts is set under -post batch.
	posts []lci.BatchOp
}

// sender returns one that posts as the flags say, with opts besides.
func (b *bench) sender(l *link, opts ...lci.Option) *sender {
	s := &sender{link: l, waiter: b.waiter(l.dev, len(l.slots), opts...), op: b.op, blocking: b.post == "blocking"}
	switch {
	case s.blocking:
		s.c, s.try = nil, append([]lci.Option{lci.Blocking(b.ctx)}, opts...)
	case s.op == cq.PutB: // the packet goes back to its pool by itself
		s.c, s.try, s.queued = nil, nil, []lci.Option{lci.Queued()}
	}
	if b.post == "batch" {
		s.posts = l.batch(s.op, s.c)
	}
	return s
}

// send starts a window, and waits until its buffers are free.
func (s *sender) send() error {
	post := s.postEach
	if s.posts != nil {
		post = s.postBatch
	}
	posted, err := post()
	if err != nil || s.c == nil {
		return err
	}
	return s.wait(posted)
}

// postPlain posts the first n of a window with nothing in between,
// since at their rates a few branches would show. It stops at a Retry.
func (s *sender) postPlain() (n, posted int, err error) {
	team, peer, tag, c, opts := s.dev.Team, s.peer, s.tag, s.c, s.try
	var result lci.Result
	accepted := func() bool {
		if result == lci.Posted {
			posted++
		}
		return err == nil && result != lci.Retry
	}
	switch slots := s.slots; s.op {
	case cq.Send:
		for ; n < len(slots); n++ {
			if result, err = team.PostSend(peer, tag, slots[n], c, opts...); !accepted() {
				break
			}
		}
	case cq.PutB:
		for size := s.size; n < len(slots); n++ {
			var packet pool.Packet
			if packet, err = team.Packet(size); err != nil {
				break
			}
			if result, err = team.PutB(peer, tag, packet, c, opts...); !accepted() {
				return n, posted, errors.Join(err, packet.Release())
			}
		}
	case cq.PutMD:
		for ; n < len(slots); n++ {
			if result, err = team.PutMD(peer, tag, slots[n], c, opts...); !accepted() {
				break
			}
		}
	case cq.Put:
		for start, size := s.target.start, s.size; n < len(slots); n++ {
			if result, err = team.Put(s.target.handle, start+n*size, slots[n], c, opts...); !accepted() {
				break
			}
		}
	case cq.Get:
		for start, size := s.target.start, s.size; n < len(slots); n++ {
			if result, err = team.Get(s.target.handle, start+n*size, slots[n], c, opts...); !accepted() {
				break
			}
		}
	}
	return n, posted, err
}

func (s *sender) postEach() (posted int, err error) {
	team, i := s.dev.Team, 0
	if !s.inspect && !s.blocking && s.floats == nil {
		if i, posted, err = s.postPlain(); err != nil {
			return 0, err
		}
	}
	for ; i < len(s.slots); i++ {
		var packet pool.Packet
		buf := s.slot(i)
		if s.op == cq.PutB {
			if packet, err = s.packet(); err != nil {
				return 0, err
			}
		} else if s.op != cq.Get {
			s.produce(buf)
		}
		result := lci.Retry
		for opts := s.try; result == lci.Retry; opts = s.queued {
			switch {
			case s.op == cq.Send && !s.blocking:
				result, err = team.PostSend(s.peer, s.tag, buf, s.c, opts...)
			case s.op == cq.PutB:
				result, err = team.PutB(s.peer, s.tag, packet, s.c, opts...)
			case s.op == cq.PutMD:
				result, err = team.PutMD(s.peer, s.tag, buf, s.c, opts...)
			case s.op == cq.Put:
				result, err = team.Put(s.target.handle, s.target.start+i*s.size, buf, s.c, opts...)
			case s.op == cq.Get:
				result, err = team.Get(s.target.handle, s.target.start+i*s.size, buf, s.c, opts...)
			default:
				result, err = lci.Done, team.Send(s.ctx, s.peer, s.tag, buf)
			}
			if err != nil {
				return 0, err
			}
		}
		if result == lci.Posted {
			posted++
		}
	}
	return posted, nil
}

// packet returns the next message, made in place.
func (s *sender) packet() (pool.Packet, error) {
	packet, err := s.dev.Packet(s.size)
	if err == nil && s.inspect {
		s.write(packet.Bytes())
	}
	return packet, err
}

func (s *sender) postBatch() (posted int, err error) {
	if s.op != cq.PutB {
		s.produceAll()
	}
	for i := range s.posts {
		if s.op != cq.PutB {
			s.posts[i].Data = s.slot(i)
		} else if s.posts[i].Packet, err = s.packet(); err != nil {
			return 0, err
		}
	}
	if _, err := s.dev.PostBatch(s.posts, s.queued...); err != nil {
		return 0, err
	}
	for i := range s.posts {
		if s.posts[i].Result == lci.Posted {
			posted++
		}
	}
	return posted, nil
}
