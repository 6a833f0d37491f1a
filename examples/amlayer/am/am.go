// Package am is a layer of typed request and reply active messages, with
// termination detection. It is safe for concurrent use.
package am

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/lci"
)

// A Layer is one rank's end of the communication. It works until its context
// ends, a handler fails or a rank dies; its calls then return the cause.
type Layer struct {
	team *lci.Team
	ctx  context.Context
	fail context.CancelCauseFunc

	tags          atomic.Uint64
	sent, handled atomic.Uint64
	lastCall      atomic.Uint64
	calls         sync.Map // number to the channel for its reply
}

// New is a collective that starts a layer, with tags of its own.
func New(ctx context.Context, rt *lci.Runtime) (*Layer, error) {
	team, err := rt.Dup(ctx)
	if err != nil {
		return nil, err
	}
	l := &Layer{team: team}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	context.AfterFunc(l.ctx, rt.OnFailure(func(err *lci.PeerError) { l.fail(err) }))
	return l, nil
}

// Close ends the layer. Call Quiesce first, so that no rank still needs it.
func (l *Layer) Close() error {
	l.fail(lci.ErrClosed)
	return l.team.Close()
}

// Quiesce is a collective that waits until no message is on its way or being
// handled, on any rank. Meanwhile only handlers may send.
//
// Ranks read their counts at different moments, so equal sums alone prove
// nothing. If the next round finds the same sums, though, no count changed in
// between, and all held at once. This is Mattern's four-counter method.
func (l *Layer) Quiesce() error {
	for last := [2]uint64{0, 1}; ; {
		sums := [2]uint64{l.sent.Load(), l.handled.Load()}
		if err := l.team.Do(l.ctx, lci.Allreduce(sums[:], sums[:], lci.Sum[uint64]())); err != nil {
			return l.cause(err)
		}
		if sums[0] == sums[1] && sums == last {
			return nil
		}
		last = sums
	}
}

// cause prefers the reason why the layer has ended to the error that followed.
func (l *Layer) cause(err error) error {
	if err != nil && l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	return err
}

// A Method is a function that other ranks can invoke. Its request and reply
// hold no pointers, and fit in a packet.
type Method[Request, Reply any] struct {
	layer *Layer
	tag   uint64 // of requests; the next is that of replies
}

// An envelope is a message. Call is zero if no reply is wanted.
type envelope[T any] struct {
	Call uint64
	Body T
}

// Define adds a method. All ranks define the same ones in the same order. The
// handler fn may run for several sources at once. It may Send, but not Call.
func Define[Request, Reply any](l *Layer, fn func(src int, r Request) (Reply, error)) Method[Request, Reply] {
	tag := l.tags.Add(2)
	handle(l, tag, func(src int, request envelope[Request]) error {
		reply, err := fn(src, request.Body)
		if err != nil || request.Call == 0 {
			return err
		}
		return send(l, src, tag+1, envelope[Reply]{request.Call, reply}, lci.Queued())
	})
	handle(l, tag+1, func(_ int, reply envelope[Reply]) error {
		if caller, ok := l.calls.Load(reply.Call); ok {
			caller.(chan Reply) <- reply.Body
		}
		return nil
	})
	return Method[Request, Reply]{l, tag}
}

// Send invokes the method on dst, and discards the reply. It waits while dst is
// far behind, except in a handler.
func (m Method[Request, Reply]) Send(dst int, r Request) error {
	return send(m.layer, dst, m.tag, envelope[Request]{Body: r}, lci.Blocking(m.layer.ctx))
}

// Call invokes the method on dst, and waits for the reply.
func (m Method[Request, Reply]) Call(dst int, r Request) (reply Reply, err error) {
	l := m.layer
	call, replied := l.lastCall.Add(1), make(chan Reply, 1)
	l.calls.Store(call, replied)
	defer l.calls.Delete(call)
	if err := send(l, dst, m.tag, envelope[Request]{call, r}, lci.Blocking(l.ctx)); err != nil {
		return reply, err
	}
	if err := l.team.ProgressUntil(l.ctx, func() bool { return len(replied) > 0 }); err != nil {
		return reply, l.cause(err)
	}
	return <-replied, nil
}

func send[T any](l *Layer, dst int, tag uint64, e envelope[T], how lci.Option) error {
	l.sent.Add(1) // before it can be handled
	_, err := l.team.PutCopy(dst, tag, lci.BytesOf(&e), how)
	if err != nil {
		l.handled.Add(1)
	}
	return l.cause(err)
}

func handle[T any](l *Layer, tag uint64, fn func(src int, e envelope[T]) error) {
	l.team.HandleFunc(tag, func(m lci.Message) {
		defer l.handled.Add(1) // after all that fn sends
		e, err := lci.FromBytes[envelope[T]](m.Data)
		if err == nil {
			err = fn(m.Rank, e)
		}
		if err != nil {
			l.fail(fmt.Errorf("am: a message from rank %d: %w", m.Rank, err))
		}
	})
}
