// Package lcitest runs the ranks of a job inside a plain go test.
//
//	func TestBarrier(t *testing.T) {
//		lcitest.Run(t, 4, func(t testing.TB, rt *lci.Runtime) {
//			if err := rt.Barrier(t.Context()); err != nil {
//				t.Fatal(err)
//			}
//		})
//	}
//
// Each rank gets its own runtime, which is closed when its function returns,
// and its own testing.TB, which puts the rank in front of every message. When
// one rank fails, or the job runs out of time, the others are stopped: first
// through their t.Context, and then by closing their runtimes.
package lcitest

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/server/sim"
)

// A Mode says where ranks run, and what carries their messages.
type Mode int

const (
	// Simulated ranks are goroutines on the network of package sim.
	Simulated Mode = iota
	// OneProcess ranks are goroutines on real servers, such as shared memory.
	OneProcess
	// Processes ranks are copies of the test binary, on real servers. Each runs
	// the test again as far as this call, passing over earlier calls with this
	// mode, and then runs its rank. So they share no variables with the test,
	// though they do share one os.TempDir.
	Processes
)

// Options changes how a job runs. The zero value is what [Run] uses.
type Options struct {
	Mode Mode
	// Sim describes the network of a Simulated job.
	Sim sim.Config
	// Config, if not nil, returns the settings of a rank.
	Config func(rank int) lci.Config
	// Timeout bounds the whole job. The default is a minute.
	Timeout time.Duration
	// Dying lists the ranks whose process must end before their function has
	// returned. The others run on. It needs the mode Processes.
	Dying []int
}

// Run calls body once for each of size simulated ranks, all at the same time,
// and waits for them. If a rank has failed, Run ends the test as FailNow does.
// Otherwise, if a rank has skipped, it skips the test.
func Run(t testing.TB, size int, body func(t testing.TB, rt *lci.Runtime)) {
	t.Helper()
	Options{}.Run(t, size, body)
}

// Run is like the function [Run], with the options of o.
func (o Options) Run(t testing.TB, size int, body func(t testing.TB, rt *lci.Runtime)) {
	t.Helper()
	switch {
	case size < 1:
		t.Fatalf("lcitest: a job needs at least 1 rank, not %d", size)
	case len(o.Dying) > 0 && o.Mode != Processes:
		t.Fatal("lcitest: ranks can die only in the mode Processes")
	case slices.ContainsFunc(o.Dying, func(rank int) bool { return rank < 0 || rank >= size }):
		t.Fatalf("lcitest: Dying is %v, in a job of %d ranks", o.Dying, size)
	}
	o.Timeout = cmp.Or(o.Timeout, time.Minute)
	j := &job{t: t, options: o, body: body}
	var end outcome
	switch o.Mode {
	case Simulated:
		network := sim.New(size, o.Sim)
		for rank := range size {
			j.add(rank).config.Network = network.Network(rank)
		}
		end = j.run()
	case OneProcess:
		root, secret := filepath.Join(shortTempDir(t), "root"), rand.Text()
		for rank := range size {
			c := &j.add(rank).config
			c.Rank, c.Size, c.Root, c.Secret = rank, size, root, secret
		}
		end = j.run()
	case Processes:
		end = j.runProcesses(size)
	default:
		t.Fatalf("lcitest: there is no mode %d", o.Mode)
	}
	switch end {
	case failed:
		t.FailNow()
	case skipped:
		t.SkipNow()
	}
}

// An outcome is how far a rank or a job got. Of two, the greater is the job's.
type outcome byte

const (
	unstarted outcome = iota
	started
	passed
	skipped
	failed
)

// shortTempDir has room for a socket's name, which t.TempDir may not.
func shortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lci") //nolint:usetesting // see above
	if err != nil {
		t.Fatal("lcitest:", err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
