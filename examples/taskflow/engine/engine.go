// Package engine is a communication engine for task runtimes, with the
// operations of PaRSEC's: callbacks by tag, active messages, memory handles,
// put and get with a local and a remote callback, progress and sync.
//
// One goroutine, the runtime's communication thread, calls an engine's methods.
// All callbacks run on it, within Progress, Wait or Sync, so they share state
// without locks. They may send, put and get. Data moves meanwhile in any case.
package engine

import (
	"context"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A Callback takes an active message, whose bytes it borrows until it returns.
// Its error is returned by the call that ran it.
type Callback func(src int, msg []byte) error

// An Engine is one rank's end of the communication.
type Engine struct {
	rt        *lci.Runtime
	team      *lci.Team
	callbacks map[uint64]Callback
	unwatch   func()
	// events holds arrivals and local completions. The Value of a completion
	// is its callback.
	events cq.Queue
}

// New is a collective that starts an engine, with tags of its own.
func New(ctx context.Context, rt *lci.Runtime) (*Engine, error) {
	team, err := rt.Dup(ctx)
	if err != nil {
		return nil, err
	}
	e := &Engine{rt: rt, team: team, callbacks: map[uint64]Callback{}}
	e.unwatch = rt.OnFailure(func(err *lci.PeerError) { e.events.Signal(cq.Status{Err: err}) })
	return e, nil
}

// Close ends the engine. Call Sync first, so that no rank still needs it.
func (e *Engine) Close() error {
	e.unwatch()
	return e.team.Close()
}

// Rank returns this process's rank.
func (e *Engine) Rank() int { return e.team.Rank() }

// Size returns the number of ranks.
func (e *Engine) Size() int { return e.team.Size() }

// Register sets the callback of tag. Messages that came earlier wait for it.
func (e *Engine) Register(tag uint64, fn Callback) {
	e.callbacks[tag] = fn
	e.team.HandleQueue(tag, &e.events)
}

// Unregister removes the callback of tag, once it has had all its messages.
func (e *Engine) Unregister(tag uint64) {
	e.team.HandleFunc(tag, nil)
	delete(e.callbacks, tag)
}

// Send sends an active message that fits in a packet. It never blocks, and msg
// is free on return.
func (e *Engine) Send(dst int, tag uint64, msg []byte) error {
	_, err := e.team.PutCopy(dst, tag, msg, lci.Queued())
	return err
}

// Expose opens buf to puts and gets, until the region is deregistered. Its
// handle has a fixed size, and is copied into messages.
func (e *Engine) Expose(buf []byte) (*lci.Region, error) { return e.rt.Register(buf) }

// A Transfer describes a put or get.
type Transfer struct {
	// Local is the engine's until Done is called. It need not be exposed.
	Local  []byte
	Remote lci.Handle
	Offset int
	// Done, the local callback, may be nil.
	Done func() error
	// Tag names the remote callback, which gets a copy of Note, of at most
	// [lci.MaxNotify] bytes, once the transfer has finished with Remote.
	Tag  uint64
	Note []byte
}

// Put starts to copy t.Local into remote memory. It never blocks.
func (e *Engine) Put(t Transfer) error {
	_, err := e.team.Put(t.Remote, t.Offset, t.Local, &e.events, t.options()...)
	return err
}

// Get starts to fill t.Local from remote memory. It never blocks.
func (e *Engine) Get(t Transfer) error {
	_, err := e.team.Get(t.Remote, t.Offset, t.Local, &e.events, t.options()...)
	return err
}

func (t *Transfer) options() []lci.Option {
	return []lci.Option{lci.Queued(), lci.AlwaysSignal(), lci.WithValue(t.Done), lci.Notify(t.Tag, t.Note)}
}

// Submit has fn run as a callback. It alone may be called from any goroutine.
func (e *Engine) Submit(fn func() error) { e.events.Signal(cq.Status{Value: fn}) }

// Progress runs the callbacks that are due, without waiting, and returns how
// many events there were.
func (e *Engine) Progress() (n int, err error) {
	e.team.Progress()
	for due := e.events.Len(); n < due && err == nil; n++ {
		event, _ := e.events.Pop()
		err = e.dispatch(event)
	}
	return n, err
}

// Wait runs callbacks until done reports true, and sleeps while none is due.
func (e *Engine) Wait(ctx context.Context, done func() bool) error {
	for !done() {
		event, err := e.events.Wait(ctx)
		if err != nil {
			return err
		}
		if err := e.dispatch(event); err != nil {
			return err
		}
	}
	return nil
}

// Sync runs callbacks until all ranks have called it.
func (e *Engine) Sync(ctx context.Context) error {
	synced := false
	err := e.team.PostCollective(lci.Barrier(), &e.events, lci.WithValue(func() error {
		synced = true
		return nil
	}))
	if err != nil {
		return err
	}
	return e.Wait(ctx, func() bool { return synced })
}

func (e *Engine) dispatch(event cq.Status) error {
	defer event.Packet.Release() //nolint:errcheck // it is ours
	if event.Err != nil {
		return event.Err
	}
	if event.Kind == cq.IncomingB || event.Kind == cq.Notification {
		fn := e.callbacks[event.Tag]
		if fn == nil {
			return fmt.Errorf("engine: tag %d was unregistered with a message from rank %d due", event.Tag, event.Rank)
		}
		return fn(event.Rank, event.Data)
	}
	if fn, _ := event.Value.(func() error); fn != nil {
		return fn()
	}
	return nil
}
