// Package cq holds the objects that operations complete through: a [Queue], a
// [Sync], a [Counter], a [Chan], a [Func] and a [Graph]. A post's [Result] says
// whether a [Status] will come.
//
// All are safe for concurrent use, and any number of devices may share one. A
// goroutine that waits on one drives the goroutine-safe devices that it was
// given to, in a post or as the queue of a tag. The program's own call to Signal,
// as from a handler, does not count: under manual progress, wait for that with
// the device's ProgressUntil.
//
// A signal may come on another goroutine before the post has returned.
package cq

import (
	"strconv"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/pool"
)

// Kind is the operation that a [Status] reports.
type Kind uint8

// The kinds of operations that were posted on this rank.
const (
	Send Kind = iota + 1
	Recv
	Probe
	PutB
	PutMD
	Put
	Get
	Atomic
	Deregister
	Collective
)

// The kinds of active messages that arrive from another rank.
const (
	// IncomingB is a PutB. Its Data lies in its Packet.
	IncomingB Kind = iota + Collective + 1
	// IncomingMD is a PutMD. Its Data and Parts belong to the receiver.
	IncomingMD
	// Notification follows a put or get. Its Data lies in its Packet.
	Notification
)

var kindNames = [...]string{
	Send: "send", Recv: "receive", Probe: "probe", PutB: "putb", PutMD: "putmd",
	Put: "put", Get: "get", Atomic: "atomic", Deregister: "deregister", Collective: "collective",
	IncomingB: "incoming putb", IncomingMD: "incoming putmd", Notification: "notification",
}

// String returns the kind in lower case, such as "send".
func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

// Status is the outcome of one operation.
type Status struct {
	Kind Kind
	// Rank is the other side: in the operation's team, or in the world for
	// one-sided access.
	Rank int
	Tag  uint64
	// Len is the true length, which exceeds len(Data) after a short receive.
	Len int
	// Data is the operation's buffer; for a receive, the part that was filled.
	Data []byte
	// Parts holds the payloads of a PutMD of several buffers.
	Parts [][]byte
	// Packet, unless it is the zero Packet, holds Data, and is owned by whoever
	// takes the status.
	Packet pool.Packet
	Err    error
	// Value is the caller's own, as given with the post.
	Value any
}

// A Completion is told, once, the outcome of each operation that was posted
// with it. The library calls an implementation from outside this package as it
// does a handler: with no lock held, so that it may post.
type Completion interface {
	Signal(Status)
}

// Func is a [Completion] that calls itself: a handler for local completion.
type Func func(Status)

// Signal calls f.
func (f Func) Signal(s Status) { f(s) }

// hook lets the library bind devices to a completion object.
type hook = await.Hook
