package lci

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/proto"
	"github.com/golci/golci/pool"
)

// Result says what became of a post. With an error it is zero, and no signal
// will come.
type Result = cq.Result

const (
	// Done says that the operation has finished. No signal will come.
	Done Result = cq.Done
	// Posted says that the completion object will get exactly one signal. Until
	// then the buffer is the library's. If the completion object is nil,
	// [Team.Flush] tells when the buffer is free.
	Posted Result = cq.Posted
	// Retry says that nothing has happened, for lack of room at the moment.
	Retry Result = cq.Retry
)

// An Option changes how an operation is posted. Options are opaque values that
// allocate nothing. One that does not apply to a call gives [ErrInvalid].
type Option = proto.Option

// Queued makes a post wait in the device's backlog where it would have said
// [Retry]. [Team.Backlog] reads the depth.
func Queued() Option { return proto.Queued() }

// Blocking makes a post wait until the operation has finished, and say [Done]
// or fail. It needs no completion object, and signals none.
//
// The end of ctx withdraws the operation, unless it has been matched or its
// data is moving; the call then goes on to return the real outcome. Either way,
// nothing touches the buffer after it returns. Inside a handler, an active
// message that would have to wait is copied and queued instead.
func Blocking(ctx context.Context) Option { return proto.Blocking(ctx) }

// AlwaysSignal turns [Done] into [Posted] and a signal.
func AlwaysSignal() Option { return proto.AlwaysSignal() }

// WithValue puts the caller's own value in the operation's status.
func WithValue(v any) Option { return proto.WithValue(v) }

// Grow lets a receive take a message of unknown size: one that does not fit
// goes into a new slice, up to [Config.MaxPutMD] bytes. Status.Data is the
// message either way.
func Grow() Option { return proto.Grow() }

// MaxNotify is the most bytes of data that a notification carries.
const MaxNotify = 255

// Notify has a put or get raise an active message with tag at the target, once
// the put's data is visible there or the get no longer reads it. The message
// carries a copy of data, and is not raised if the access fails. The target
// must be in the team. Notifications are not ordered.
func Notify(tag uint64, data []byte) Option { return proto.Notify(tag, data) }

// A BatchOp is one operation of [Team.PostBatch].
type BatchOp struct {
	// Kind is [cq.Send], [cq.Recv], [cq.PutB] or [cq.PutMD].
	Kind cq.Kind
	Rank int
	Tag  uint64
	// Data is the buffer, except for a PutB, which takes Packet.
	Data       []byte
	Packet     pool.Packet
	Completion cq.Completion
	// Value goes in the status.
	Value any
	// Result is set by PostBatch.
	Result Result
}

// PostBatch posts operations in order, under one lock and with one flush. It
// stops at the first that fails or says [Retry], and returns how many came
// before that one. Of the options, [Blocking] and [WithValue] do not apply.
func (t *Team) PostBatch(ops []BatchOp, opts ...Option) (n int, err error) {
	return t.ep.Batch(len(ops), func(i int) *proto.Post { return (*proto.Post)(&ops[i]) }, opts)
}

// Backlog returns the number of posts that wait for room on the team's device.
func (t *Team) Backlog() int { return t.ep.Device.Backlog() }

// Flush waits until every send, active message, put, get and atomic operation
// that was posted on the team's device before has completed, or ctx ends. It
// returns the first error among those that had no completion object.
func (t *Team) Flush(ctx context.Context) error { return t.ep.Device.Flush(ctx) }
