// Package wire lays out the protocol's frames. A frame is a head, which holds
// a [Kind] and a 24-bit argument, a 64-bit tag and a body. Numbers are little
// endian. Any change here needs a new server.WireVersion.
package wire

import (
	"encoding/binary"
	"errors"
)

var le = binary.LittleEndian

// ErrMalformed is the error for a body that does not parse.
var ErrMalformed = errors.New("malformed frame")

// Kind says what a frame or an [Offer] is.
type Kind uint8

// Messages. As frames, their argument is the matching space and their body is
// the payload. They are also kinds of offers.
const (
	Send Kind = iota + 1
	PutB
	PutMD
	Notify
	// Reply answers a Get or Fetch. Its tag is the ID of that offer.
	Reply
)

// Kinds of offers only.
const (
	// Parts is a PutMD of Arg buffers. Its payload is a table of their sizes,
	// followed by their bytes.
	Parts Kind = iota + Reply + 1
	// Fetch asks for buffer Arg of the Parts offer whose ID is the tag; buffer
	// 0 is the table.
	Fetch
	// Put, Get and Atomic access the region of Handle at offset Arg.
	Put
	Get
	Atomic
	// Lease asks for direct access to the region of Handle. Its Finish carries
	// the key.
	Lease
	// Revoke ends the lease on Handle of the receiver's device Arg.
	Revoke
)

// Kinds of frames only.
const (
	// Offered carries an [Offer]. Its argument and tag are the message's.
	Offered Kind = iota + Revoke + 1
	// Pulled carries a [Pull] on the offer whose ID is the tag.
	Pulled
	// Data carries the next bytes of the Pull whose Sink is the tag.
	Data
	// Finish ends the offer whose ID is the tag. Its argument is a [Code].
	Finish
	// Cancel asks for a Finish of the offer whose ID is the tag, if it has not
	// been taken.
	Cancel
	// Credit returns as many bytes of credit as its tag says. An argument of 1
	// says that no more will come until the program takes messages.
	Credit
	// Closing says that the sender takes no more messages or accesses.
	Closing
	// Bye is a closing sender's last frame.
	Bye
	// Begin is a Send whose body is only the payload's size, in 8 bytes.
	Begin
	// More carries the next bytes of the last Begin's payload.
	More
)

// MaxArg is the largest argument of a head.
const MaxArg = 1<<24 - 1

// Head makes the head of a frame.
func Head(k Kind, arg uint32) uint32 { return uint32(k) | arg<<8 }

// Split takes a head apart.
func Split(head uint32) (Kind, uint32) { return Kind(head), head >> 8 }

// Code is the outcome in a Finish frame. The body of a failure is text.
type Code uint32

// The outcomes of an offer.
const (
	OK Code = iota
	Cancelled
	Closed
	TeamFreed
	Refused
	BadHandle
	Range
	ReadOnly
)

// A Pull asks for Len bytes of an offer's payload, from Offset on.
type Pull struct {
	Offset, Len uint64
	// Sink is the token of a posted buffer if Token is set, and otherwise the
	// tag for Data frames.
	Sink  uint64
	Token bool
}

// Append appends p's encoding.
func (p Pull) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, p.Offset), p.Len), p.Sink)
	if p.Token {
		return append(b, 1)
	}
	return append(b, 0)
}

// ParsePull decodes a Pull.
func ParsePull(b []byte) (Pull, error) {
	if len(b) != 25 || b[24] > 1 {
		return Pull{}, ErrMalformed
	}
	return Pull{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), b[24] == 1}, nil
}

// A Greeting is what a device tells each peer before any frame.
type Greeting struct {
	// Window is the credit that the peer starts with.
	Window int
	// SurePutMD is the largest PutMD that is never refused, or -1.
	SurePutMD int
}

// Append appends g's encoding.
func (g Greeting) Append(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(b, uint64(g.Window)), uint64(g.SurePutMD))
}

// MinWindow is the least [Greeting.Window].
const MinWindow = 2 << 10

// ParseGreeting decodes a Greeting.
func ParseGreeting(b []byte) (Greeting, error) {
	if len(b) != 16 || int(le.Uint64(b)) < MinWindow {
		return Greeting{}, ErrMalformed
	}
	return Greeting{int(le.Uint64(b)), int(le.Uint64(b[8:]))}, nil
}
