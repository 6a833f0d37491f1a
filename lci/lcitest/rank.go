package lcitest

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/golci/golci/lci"
)

// A rank is the testing.TB of one rank. It fails, skips and cleans up by itself.
type rank struct {
	testing.TB
	job    *job
	number int
	config lci.Config
	ctx    context.Context

	failed, skipped, done atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

func (r *rank) outcome() outcome {
	switch {
	case r.Failed():
		return failed
	case r.Skipped():
		return skipped
	}
	return passed
}

func (r *rank) Context() context.Context { return r.ctx }
func (r *rank) Failed() bool             { return r.failed.Load() }
func (r *rank) Skipped() bool            { return r.skipped.Load() }
func (r *rank) Fail()                    { r.failed.Store(true) }
func (r *rank) FailNow()                 { r.Fail(); runtime.Goexit() }
func (r *rank) SkipNow()                 { r.skipped.Store(true); runtime.Goexit() }

func (r *rank) Log(args ...any) {
	r.Helper()
	r.job.mu.RLock()
	defer r.job.mu.RUnlock()
	if !r.job.over {
		r.TB.Logf("rank %d: %s", r.number, strings.TrimSuffix(fmt.Sprintln(args...), "\n"))
	}
}

func (r *rank) Error(args ...any) { r.Helper(); r.Log(args...); r.Fail() }
func (r *rank) Fatal(args ...any) { r.Helper(); r.Log(args...); r.FailNow() }
func (r *rank) Skip(args ...any)  { r.Helper(); r.Log(args...); r.SkipNow() }

func (r *rank) Logf(format string, args ...any)   { r.Helper(); r.Log(fmt.Sprintf(format, args...)) }
func (r *rank) Errorf(format string, args ...any) { r.Helper(); r.Error(fmt.Sprintf(format, args...)) }
func (r *rank) Fatalf(format string, args ...any) { r.Helper(); r.Fatal(fmt.Sprintf(format, args...)) }
func (r *rank) Skipf(format string, args ...any)  { r.Helper(); r.Skip(fmt.Sprintf(format, args...)) }

// Cleanup has f called before the rank's runtime is closed.
func (r *rank) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *rank) nextCleanup() (f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := len(r.cleanups) - 1; last >= 0 {
		f, r.cleanups = r.cleanups[last], r.cleanups[:last]
	}
	return f
}
