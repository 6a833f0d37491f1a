package cq

import (
	"fmt"
	"strconv"
)

// Result says what became of a post, and so whether a signal will come. Beside
// an error it is zero, and none will.
type Result uint8

const (
	// Done says that the operation has finished. No signal will come.
	Done Result = iota + 1
	// Posted says that the completion object will get exactly one signal.
	Posted
	// Retry says that nothing has happened, for lack of room at the moment.
	Retry
)

// String returns the name of the constant.
func (r Result) String() string {
	switch r {
	case Done:
		return "Done"
	case Posted:
		return "Posted"
	case Retry:
		return "Retry"
	}
	return "Result(" + strconv.Itoa(int(r)) + ")"
}

// A PeerError ends the operations that name a rank which has died, has closed
// or cannot be reached.
type PeerError struct {
	// Rank is the world rank, whichever team the operation was in.
	Rank int
	// Err is the cause, such as lci.ErrPeerClosed.
	Err error
}

// Error names the rank and the cause.
func (e *PeerError) Error() string { return fmt.Sprintf("lci: rank %d is gone: %v", e.Rank, e.Err) }

// Unwrap returns the cause.
func (e *PeerError) Unwrap() error { return e.Err }
