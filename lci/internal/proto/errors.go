package proto

import (
	"context"
	"errors"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/wire"
)

// The kinds of failure, which package lci documents.
var (
	ErrClosed     = errors.New("lci: closed")
	ErrInvalid    = errors.New("lci: invalid argument")
	ErrTruncated  = errors.New("lci: receive buffer too short")
	ErrRefused    = errors.New("lci: refused by the target")
	ErrBadHandle  = errors.New("lci: stale or garbled memory handle")
	ErrRange      = errors.New("lci: access outside the region or unaligned")
	ErrReadOnly   = errors.New("lci: region is read-only")
	ErrPeerClosed = errors.New("it has closed")
)

var errTeamFreed = fmt.Errorf("%w: the team was freed", ErrClosed)

// A PeerError ends the operations that name a rank which is gone.
type PeerError = cq.PeerError

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// failure returns the error for the Finish that rank gave to o.
func (o *op) failure(code wire.Code, text []byte) error {
	rank := int(o.peer.rank)
	switch code {
	case wire.Cancelled:
		if o.cancelled != nil {
			return o.cancelled
		}
		return context.Canceled
	case wire.Closed:
		return &PeerError{Rank: rank, Err: ErrPeerClosed}
	case wire.TeamFreed:
		return fmt.Errorf("%w on rank %d", errTeamFreed, rank)
	case wire.Refused:
		return fmt.Errorf("%w: %d bytes to rank %d: %s", ErrRefused, o.st.Len, rank, text)
	}
	return accessError(code, &o.handle, int(o.arg), o.st.Len)
}

func accessError(code wire.Code, h *Handle, offset, n int) error {
	switch code {
	case wire.Range:
		return fmt.Errorf("%w: %d bytes at offset %d of %d on rank %d", ErrRange, n, offset, h.Len(), h.Rank())
	case wire.ReadOnly:
		return fmt.Errorf("%w (on rank %d)", ErrReadOnly, h.Rank())
	}
	return fmt.Errorf("%w (it names rank %d)", ErrBadHandle, h.Rank())
}
