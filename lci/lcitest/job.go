package lcitest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/lci"
)

// grace is how long ranks get to notice each step of being stopped.
const grace = time.Second

// A job runs the ranks that live in this process.
type job struct {
	t       testing.TB
	options Options
	body    func(testing.TB, *lci.Runtime)
	ranks   []*rank
	// broken, if not nil, is called for a rank that has failed, before its
	// runtime is closed.
	broken func(*lci.Runtime)

	ctx  context.Context
	stop context.CancelCauseFunc
	// shut ends when runtimes are to be closed under their ranks.
	shut context.Context

	mu sync.RWMutex
	// over silences ranks that could not be stopped, since t may have ended.
	over bool
}

func (j *job) add(number int) *rank {
	r := &rank{TB: j.t, job: j, number: number}
	if j.options.Config != nil {
		r.config = j.options.Config(number)
	}
	j.ranks = append(j.ranks, r)
	return r
}

func (j *job) run() (end outcome) {
	j.t.Helper()
	var shut context.CancelFunc
	j.ctx, j.stop = context.WithCancelCause(j.t.Context())
	j.shut, shut = context.WithCancel(context.Background())
	defer j.stop(nil)
	defer shut()
	var wg sync.WaitGroup
	for _, r := range j.ranks {
		wg.Go(r.run)
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()

	select {
	case <-done:
	case <-j.ctx.Done():
	case <-time.After(j.options.Timeout):
		j.t.Errorf("lcitest: timed out after %v with %s still running", j.options.Timeout, j.running())
		j.stop(fmt.Errorf("lcitest: %w", context.DeadlineExceeded))
		end = failed
	}
	if !closesSoon(done) {
		if shut(); !closesSoon(done) {
			stacks := make([]byte, 1<<20)
			j.t.Errorf("lcitest: %s did not stop\n%s", j.running(), stacks[:runtime.Stack(stacks, true)])
			end = failed
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.over = true
	for _, r := range j.ranks {
		end = max(end, r.outcome())
	}
	return end
}

func closesSoon(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(grace):
		return false
	}
}

func (j *job) running() string {
	first := j.ranks[0].number
	return bootstrap.NameRanks(first+len(j.ranks), func(n int) bool { return n >= first && !j.ranks[n-first].done.Load() })
}

// run is the life of a rank.
func (r *rank) run() {
	j := r.job
	defer r.done.Store(true)
	defer r.stopOthersIfFailed()
	rt, err := r.config.Open(j.ctx)
	if err != nil {
		r.Error(err)
		return
	}
	closeRuntime := sync.OnceValue(rt.Close)
	defer context.AfterFunc(j.shut, func() { _ = closeRuntime() })()

	var cancel context.CancelFunc
	r.ctx, cancel = context.WithCancel(j.ctx)
	r.call(func() { j.body(r, rt) })
	cancel()
	for f := r.nextCleanup(); f != nil; f = r.nextCleanup() {
		r.call(f)
	}
	if r.stopOthersIfFailed(); r.Failed() && j.broken != nil {
		j.broken(rt)
	}
	// After a failure or a death, messages are bound to be dropped. The body may
	// have closed the runtime itself.
	if err := closeRuntime(); err != nil && !errors.Is(err, lci.ErrClosed) && j.ctx.Err() == nil && len(j.options.Dying) == 0 {
		r.Error("closing:", err)
	}
}

func (r *rank) stopOthersIfFailed() {
	if r.Failed() {
		r.job.stop(fmt.Errorf("lcitest: stopped because rank %d failed", r.number))
	}
}

// call runs f on a goroutine that FailNow, SkipNow or a panic can end.
func (r *rank) call(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		returned := false
		defer func() {
			if p := recover(); p != nil {
				r.Errorf("panic: %v\n%s", p, debug.Stack())
			} else if !returned && r.outcome() == passed {
				r.Error("its goroutine was ended, perhaps by FailNow on the test's own t")
			}
		}()
		f()
		returned = true
	}()
	<-done
}
