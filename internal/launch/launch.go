// Package launch starts the ranks of a job on this host, and serves them the
// PMI-1 wire protocol.
//
// The ranks' parent is a second process, the keeper, which is the caller's own
// executable, taken over by this package's init function. The keeper adopts
// whatever the ranks leave behind, and kills it all when the job ends or the
// caller disappears. That is what makes kill -9 of the caller safe.
package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/golci/golci/internal/bootstrap"
)

// A Job describes the ranks to start.
type Job struct {
	Ranks int
	// Command is the program, which is looked up in PATH, and its arguments.
	Command []string
	// Env is added to the caller's environment.
	Env []string
	// Dir is where the ranks run, if not where the caller does.
	Dir string
	// Bind gives each rank one processor: a core of its own while they last.
	Bind bool
	// KeepGoing lets the other ranks run when one fails.
	KeepGoing bool
	// Label starts each line of output with its rank, as in "[3] ".
	Label bool
	// ForwardSignals passes the caller's signals on to the ranks.
	ForwardSignals bool
	// Stdin goes to rank 0. Output comes in whole lines. Nil is the null device.
	Stdin          *os.File
	Stdout, Stderr io.Writer
}

// Self returns a job whose ranks are this program, with its arguments, its
// standard files and its signals. They see [Launched] as true.
func Self(ranks int) Job {
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	return Job{
		Ranks: ranks, Command: append([]string{self}, os.Args[1:]...),
		ForwardSignals: true, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
}

// Launched reports whether this process is a rank already: whether Run or
// another launcher started it, or the environment gives it a root address.
func Launched() bool { return bootstrap.Launched() || os.Getenv("LCI_ROOT") != "" }

// Run runs a job to its end, after which none of its processes is left. If
// ranks failed, the error wraps an [*Error]. If ctx ends, so does the job.
func Run(ctx context.Context, job Job) error {
	p, err := job.plan()
	if err != nil {
		return err
	}
	control, far, err := socketPair()
	if err != nil {
		return err
	}
	defer control.Close()
	keeper := &exec.Cmd{
		Path: selfPath(), Args: []string{keeperName}, Env: job.environ(), Dir: job.Dir,
		Stdout: job.Stdout, Stderr: job.Stderr, ExtraFiles: []*os.File{far},
		// In its own session, it survives a kill of the caller's group, and
		// rank 0 can read the terminal.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if job.Stdin != nil {
		keeper.Stdin = job.Stdin
	}
	signals := make(chan os.Signal, 16)
	if job.ForwardSignals {
		defer catchSignals(signals)()
	}
	err = keeper.Start()
	far.Close()
	if err != nil {
		return fmt.Errorf("starting the job's keeper: %w", err)
	}

	done := make(chan struct{})
	defer close(done)
	go instruct(ctx, control, p, signals, done)
	var r report
	lost := json.NewDecoder(control).Decode(&r)
	if lost != nil {
		killSession(keeper.Process.Pid)
	}
	err = keeper.Wait()
	switch {
	case lost != nil:
		return fmt.Errorf("the job's keeper ended, and the ranks with it: %w", errors.Join(err, lost))
	case r.Problem != "":
		return errors.New(r.Problem)
	case r.Cancelled && len(r.Failures) > 0:
		return errors.Join(&Error{r.Failures}, cancelled(ctx, r))
	case r.Cancelled:
		return cancelled(ctx, r)
	case len(r.Failures) > 0:
		return &Error{r.Failures}
	}
	return err
}

func cancelled(ctx context.Context, r report) error {
	cause := context.Cause(ctx)
	if cause == nil {
		cause = errInterrupted
	}
	return fmt.Errorf("ended the job with %s still running: %w", r.Running, cause)
}

func (job Job) plan() (plan, error) {
	if job.Ranks < 1 {
		return plan{}, fmt.Errorf("a job needs at least 1 rank, not %d", job.Ranks)
	}
	if len(job.Command) == 0 {
		return plan{}, errors.New("a job needs a program to run")
	}
	path, err := exec.LookPath(job.Command[0])
	if err != nil {
		return plan{}, err
	}
	if job.Dir != "" {
		if path, err = filepath.Abs(path); err != nil {
			return plan{}, err
		}
	}
	p := plan{Ranks: job.Ranks, Path: []byte(path), Bind: job.Bind, KeepGoing: job.KeepGoing, Label: job.Label}
	for _, arg := range job.Command {
		p.Args = append(p.Args, []byte(arg))
	}
	return p, nil
}

// environ hides any outer launcher from the ranks.
func (job Job) environ() []string {
	return append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PMI_") || strings.HasPrefix(v, "PMIX_")
	}), job.Env...)
}
