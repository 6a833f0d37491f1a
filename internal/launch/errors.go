package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"syscall"
)

// A Failure is the bad end of one rank.
type Failure struct {
	Rank int
	// Status is as a shell gives it: 128 more than Signal, if there is one.
	Status int
	Signal syscall.Signal
	// Aborted says that the rank asked for the job to end, giving Reason.
	Aborted bool
	Reason  string
}

func (f Failure) String() string {
	switch {
	case f.Aborted && f.Reason != "":
		return fmt.Sprintf("rank %d aborted the job with status %d: %s", f.Rank, f.Status, f.Reason)
	case f.Aborted:
		return fmt.Sprintf("rank %d aborted the job with status %d", f.Rank, f.Status)
	case f.Signal != 0:
		return fmt.Sprintf("rank %d was ended by signal %d (%v)", f.Rank, f.Signal, f.Signal)
	}
	return fmt.Sprintf("rank %d exited with status %d", f.Rank, f.Status)
}

// An Error lists the ranks that failed, first to last. It leaves out those
// that were ended because the job was.
type Error struct{ Failures []Failure }

func (e *Error) Error() string {
	var lines []string
	for _, f := range e.Failures {
		lines = append(lines, f.String())
	}
	return strings.Join(lines, "; ")
}

var errInterrupted = errors.New("interrupted")

// Status returns the exit status for a command whose call to [Run] returned
// err: that of the first failure, or what a shell would give.
func Status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Failures[0].Status
	}
	_, lookUp := errors.AsType[*exec.Error](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errInterrupted):
		return 128 + int(syscall.SIGINT)
	case errors.Is(err, exec.ErrNotFound), lookUp && errors.Is(err, fs.ErrNotExist):
		return 127
	case lookUp:
		return 126
	}
	return 1
}
