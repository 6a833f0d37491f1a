package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Run and the keeper share a socket, and write JSON to it. Run sends a plan and
// then signal numbers. The keeper answers with a report.

// A plan is what the keeper needs of a Job. JSON would damage strings that are
// not UTF-8.
type plan struct {
	Ranks                  int
	Path                   []byte
	Args                   [][]byte
	Bind, KeepGoing, Label bool
}

// endJob, in place of a signal, tells the keeper to end the job.
const endJob syscall.Signal = 0

type report struct {
	Problem   string // what went wrong that was not a rank's doing
	Failures  []Failure
	Cancelled bool   // by endJob
	Running   string // the ranks that endJob found running
}

// catchSignals sends to c the signals that are passed on, until stop is called.
func catchSignals(c chan<- os.Signal) (stop func()) {
	for _, s := range []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // leave nohup in force
			signal.Notify(c, s)
		}
	}
	return func() { signal.Stop(c) }
}

// instruct is Run's side of the socket. A failed write means that the keeper
// has ended, which Run notices.
func instruct(ctx context.Context, control *os.File, p plan, signals <-chan os.Signal, done <-chan struct{}) {
	out := json.NewEncoder(control)
	_ = out.Encode(p)
	cancel, interrupted := ctx.Done(), false
	for {
		select {
		case <-done:
			return
		case <-cancel:
			cancel = nil
			_ = out.Encode(endJob)
		case s := <-signals:
			switch {
			case s == syscall.SIGTSTP:
				_ = out.Encode(syscall.SIGSTOP)
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			case s == syscall.SIGINT && interrupted:
				_ = out.Encode(endJob)
			default:
				interrupted = interrupted || s == syscall.SIGINT
				_ = out.Encode(s)
			}
		}
	}
}

// socketPair returns an end for this process, and one that blocks for a child.
func socketPair() (near, far *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // failing that, a read takes a thread
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
