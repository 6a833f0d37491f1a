package lci

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/proto"
)

// The kinds of failure, for [errors.Is]. An error adds the particulars.
var (
	// ErrClosed is the error for using a closed runtime, device or team, and
	// for the operations that closing ends.
	ErrClosed = proto.ErrClosed
	// ErrInvalid is the error for a bad rank, tag, size or option.
	ErrInvalid = proto.ErrInvalid
	// ErrTruncated is the error of a receive whose buffer was too short.
	ErrTruncated = proto.ErrTruncated
	// ErrRefused is the error of a PutMD that its target would not allocate.
	ErrRefused = proto.ErrRefused
	// ErrBadHandle is the error for a handle that is stale or garbled.
	ErrBadHandle = proto.ErrBadHandle
	// ErrRange is the error for an access outside its region, or an unaligned
	// atomic one.
	ErrRange = proto.ErrRange
	// ErrReadOnly is the error for changing a read-only region.
	ErrReadOnly = proto.ErrReadOnly
	// ErrPeerClosed is the cause in a [PeerError] when the rank said that it
	// was closing.
	ErrPeerClosed = proto.ErrPeerClosed
)

// A PeerError ends the operations that name a rank which has died, closed or
// cannot be reached. Its field Rank is the world rank, and Err is the cause.
type PeerError = cq.PeerError
