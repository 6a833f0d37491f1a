package launch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/golci/golci/internal/bootstrap"
)

const (
	keeperName = "lci-keeper"
	// passedFD is the keeper's socket to Run, and a rank's to the keeper.
	passedFD = 3
	// grace is the time from SIGTERM to SIGKILL.
	grace = time.Second
)

// During init this goroutine has the main thread to itself. The ranks inherit
// that thread's affinity, and get their parent-death signal when it ends.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		syscall.Exit(keep()) // os.Exit would run the hooks of -race and -cover
	}
}

// A keeper is the parent of the ranks. Only its main goroutine uses its fields.
type keeper struct {
	plan
	report
	server *server
	output *output

	signals  chan syscall.Signal // from Run; closed when the caller has gone
	children chan os.Signal      // SIGCHLD
	own      chan os.Signal      // SIGTERM for the keeper itself

	running map[int]int // the rank of each process that has not been reaped
	groups  []int       // the process and group of each rank
	ending  bool
	kill    <-chan time.Time
	hurry   bool // the user wants the job gone, even if its output is not read
}

func keep() int {
	syscall.CloseOnExec(passedFD)
	control := os.NewFile(passedFD, "control")
	in := json.NewDecoder(control)
	k := &keeper{
		signals: make(chan syscall.Signal), children: make(chan os.Signal, 1), own: make(chan os.Signal, 1),
		running: map[int]int{},
	}
	if err := in.Decode(&k.plan); err != nil {
		return 1
	}
	go func() {
		defer close(k.signals)
		for s := endJob; in.Decode(&s) == nil; {
			k.signals <- s
		}
	}()
	signal.Notify(k.children, syscall.SIGCHLD)
	signal.Notify(k.own, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the ranks would inherit Ignore
	adoptOrphans()
	k.server, k.output = newServer(k.Ranks), newOutput(k.Label)

	if err := k.startAll(); err != nil {
		k.Problem = err.Error()
		k.end(syscall.SIGKILL)
	}
	for len(k.running) > 0 {
		k.step(nil)
	}
	k.finish()
	if json.NewEncoder(control).Encode(k.report) != nil {
		return 1
	}
	return 0
}

func (k *keeper) startAll() error {
	s, err := newStarter(k.plan)
	if err != nil {
		return err
	}
	defer s.close()
	for rank := 0; rank < k.Ranks && !k.ending; rank++ {
		p, err := s.start(rank)
		if errors.Is(err, syscall.EMFILE) {
			err = fmt.Errorf("%w: each rank takes 3 descriptors, so raise ulimit -n", err)
		}
		if err != nil {
			return fmt.Errorf("starting rank %d: %w", rank, err)
		}
		k.running[p.pid] = rank
		k.groups = append(k.groups, p.pid)
		go k.server.serve(rank, p.pmi)
		k.output.add(rank, p.stdout, p.stderr)
		k.reap()
	}
	return nil
}

// step handles one event. It reports whether that was the closing of done.
func (k *keeper) step(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-k.children:
		k.reap()
	case f := <-k.server.failures:
		k.fail(f)
		k.end(syscall.SIGTERM)
	case <-k.kill:
		k.signal(syscall.SIGKILL)
	case <-k.own:
		k.cancel(syscall.SIGTERM)
	case s, ok := <-k.signals:
		switch {
		case !ok:
			k.signals = nil
			k.cancel(syscall.SIGKILL)
		case s == endJob:
			k.cancel(syscall.SIGTERM)
		default:
			k.hurry = k.hurry || s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP
			k.signal(s)
		}
	}
	return false
}

// reap collects the children that have ended, and reports whether any is left.
func (k *keeper) reap() (left bool) {
	var failed []Failure
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			left = !errors.Is(err, syscall.ECHILD)
			break
		}
		rank, ok := k.running[pid]
		if !ok {
			continue
		}
		delete(k.running, pid)
		k.server.ended(rank)
		// Of ranks that end together, one that was killed is more likely the
		// cause than one that gave up.
		if status.Signaled() {
			failed = slices.Insert(failed, 0, Failure{Rank: rank, Status: 128 + int(status.Signal()), Signal: status.Signal()})
		} else if status.ExitStatus() != 0 {
			failed = append(failed, Failure{Rank: rank, Status: status.ExitStatus()})
		}
	}
	if len(failed) > 0 && !k.KeepGoing {
		k.fail(failed[0])
		k.end(syscall.SIGTERM)
	}
	for _, f := range failed {
		k.fail(f)
	}
	return left
}

func (k *keeper) fail(f Failure) {
	if !k.ending {
		k.Failures = append(k.Failures, f)
	}
}

func (k *keeper) cancel(s syscall.Signal) {
	if !k.ending && len(k.running) > 0 {
		k.Cancelled = true
		k.Running = bootstrap.NameRanks(len(k.groups), func(rank int) bool {
			_, ok := k.running[k.groups[rank]]
			return ok
		})
	}
	k.hurry = true
	k.end(s)
}

// end sends s to the ranks, and SIGKILL if that is not enough.
func (k *keeper) end(s syscall.Signal) {
	if !k.ending {
		k.kill = time.After(grace)
	} else if s != syscall.SIGKILL {
		return
	}
	k.ending = true
	k.signal(s)
}

// signal sends s to the process group of each running rank. The group of a
// rank that has been reaped may have a new owner.
func (k *keeper) signal(s syscall.Signal) {
	for pid := range k.running {
		if syscall.Kill(-pid, s) != nil {
			_ = syscall.Kill(pid, s) // it has left its group
		}
	}
}

// finish kills what the ranks left behind, and delivers the last output.
func (k *keeper) finish() {
	// A filter that a rank wrote to gets a moment to pass its last lines on.
	const linger, tick = 100 * time.Millisecond, 2 * time.Millisecond
	start := time.Now()
	for k.reap() && time.Since(start) < 5*grace {
		if k.ending || time.Since(start) > linger {
			killOrphans()
		}
		time.Sleep(tick)
	}
	killGroups(k.groups)
	drained := k.output.drain(k.ending || len(k.Failures) > 0)
	for done := false; !done && !k.hurry; {
		done = k.step(drained)
	}
	select {
	case <-drained:
		if err := cmp.Or(k.output.stdout.err, k.output.stderr.err); err != nil && k.Problem == "" {
			k.Problem = "the ranks' output was lost: " + err.Error()
		}
	case <-time.After(grace):
	}
}
