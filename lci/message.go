package lci

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/proto"
	"github.com/golci/golci/pool"
)

// The wildcards of receives and probes. AnyTag is not a tag that can be sent.
const (
	AnyRank int    = -1
	AnyTag  uint64 = 1<<64 - 1
)

// Status is the outcome of one operation: see [cq.Status].
type Status = cq.Status

// Send sends data to rank dst and returns when data may be reused. That may
// take a matching receive, so two ranks that both send first can wait for each
// other. It is [Team.PostSend] with [Blocking].
func (t *Team) Send(ctx context.Context, dst int, tag uint64, data []byte) error {
	return t.ep.Send(ctx, dst, tag, data)
}

// Recv waits for a message from src with tag, either of which may be a
// wildcard, and puts it in buf. Of a message that is too long it keeps the
// start, and returns [ErrTruncated]; but see [Grow]. The end of ctx acts as
// under [Blocking].
func (t *Team) Recv(ctx context.Context, src int, tag uint64, buf []byte, opts ...Option) (s Status, err error) {
	err = t.ep.Recv(ctx, cq.Recv, src, tag, buf, opts, &s)
	return s, err
}

// Probe waits for a message that [Team.Recv] would take, and returns its rank,
// tag and length without taking it.
func (t *Team) Probe(ctx context.Context, src int, tag uint64) (s Status, err error) {
	err = t.ep.Recv(ctx, cq.Probe, src, tag, nil, nil, &s)
	return s, err
}

// TryProbe is [Team.Probe] without waiting. It reports whether a message has
// arrived.
func (t *Team) TryProbe(src int, tag uint64) (Status, bool, error) { return t.ep.TryProbe(src, tag) }

// PostSend starts a send and never blocks. Messages from one device to one
// rank with the same tag match in the order posted.
func (t *Team) PostSend(dst int, tag uint64, data []byte, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Post(cq.Send, dst, tag, data, c, opts)
}

// PostRecv starts a receive and never blocks. Unless it returns an error, the
// receive is [Posted]: buf is the library's until c, which must not be nil,
// gets its signal.
func (t *Team) PostRecv(src int, tag uint64, buf []byte, c cq.Completion, opts ...Option) (Request, error) {
	r, err := t.ep.PostRecv(src, tag, buf, c, opts)
	return Request{r}, err
}

// A Request names a posted receive.
type Request struct{ r proto.Request }

// Cancel withdraws the receive if it has not been matched, and reports whether
// it did. The receive's one signal then carries [context.Canceled].
func (r Request) Cancel() bool { return r.r.Cancel() }

// Packet returns a packet of size bytes, at most [pool.MaxSize], from the pool
// of the team's device. The caller fills it and posts or releases it.
func (t *Team) Packet(size int) (pool.Packet, error) { return t.ep.Device.Pool.Get(size) }

// PutB sends the contents of a packet as an active message: no receive is
// posted, and tag picks a handler or queue at dst. Active messages from one
// device to one rank with the same tag are delivered in the order posted. The
// name is LCI's: B stands for buffered, as the data lies in the library's buffer.
//
// After [Retry] or an error, the packet is still the caller's. Otherwise, with
// a completion object the result is [Posted] and the status hands the packet
// back; with none, or with [Blocking], the packet returns to its pool.
func (t *Team) PutB(dst int, tag uint64, packet pool.Packet, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.PutB(dst, tag, packet, c, opts)
}

// PutCopy is [Team.PutB] of a copy of data, at most [pool.MaxSize] bytes, with no
// completion object: data is free on return, whatever the result. Its options
// are [Queued] and [Blocking].
func (t *Team) PutCopy(dst int, tag uint64, data []byte, opts ...Option) (Result, error) {
	return t.ep.PutCopy(dst, tag, data, opts)
}

// PutMD sends data of any size as an active message, into memory that dst
// allocates for it and then owns. If dst refuses the size, the operation fails
// with [ErrRefused]. The name is LCI's: MD stands for medium and dynamic, the
// target's memory being allocated on arrival.
func (t *Team) PutMD(dst int, tag uint64, data []byte, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.Post(cq.PutMD, dst, tag, data, c, opts)
}

// MaxParts is the most payloads that [Team.PutMDParts] takes.
const MaxParts = 65536

// PutMDParts is [Team.PutMD] of a header and several payloads, with one
// completion on each side. The target allocates each one apart, and finds them
// in the message's Data and Parts.
func (t *Team) PutMDParts(dst int, tag uint64, header []byte, parts [][]byte, c cq.Completion, opts ...Option) (Result, error) {
	return t.ep.PutParts(dst, tag, header, parts, c, opts)
}
