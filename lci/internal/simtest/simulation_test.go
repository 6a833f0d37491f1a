package simtest

import (
	"flag"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/golci/golci/internal/await"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first `seed`")
	seedCount = flag.Int("seeds", 0, "how many seeds each test runs, in place of its default")
	showSteps = flag.Bool("steps", false, "print every event")
	failLimit = flag.Int("failures", 1, "stop after this many seeds have failed")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// forSeeds runs the plans of count seeds, as edit leaves them, until some fail.
func forSeeds(t *testing.T, count, workers int, edit func(plan) plan) coverage {
	if raceDetector {
		count = (count + 4) / 5
	}
	if *seedCount > 0 {
		count = *seedCount
	}
	var next, failures atomic.Int64
	var mu sync.Mutex
	var wg sync.WaitGroup
	seen := coverage{}
	for range workers {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(count) && failures.Load() < int64(*failLimit); i = next.Add(1) {
				p := edit(newPlan(*firstSeed + uint64(i-1)))
				w, err := run(p)
				if err != nil {
					failures.Add(1)
					t.Errorf("seed %d (-first %[1]d -seeds 1 -steps): %v\n%+v", p.seed, err, p)
					continue
				}
				mu.Lock()
				for event, n := range w.seen {
					seen[event] += n
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	t.Logf("%d seeds: %v", count, seen)
	return seen
}

// inLockstep returns the edit that makes a plan replayable during t.
func inLockstep(t *testing.T) func(plan) plan {
	await.Lockstep.Store(true)
	t.Cleanup(func() { await.Lockstep.Store(false) })
	return func(p plan) plan {
		p.lockstep = true
		return p
	}
}

// These seeds lose a message at Close behind an unfinished flush, and hang it on
// a backlog to the rank itself, unless closing takes care of both.
func TestRareSeeds(t *testing.T) {
	edit := inLockstep(t)
	for _, seed := range []uint64{2779, 9031} {
		if _, err := run(edit(newPlan(seed))); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestLockstep(t *testing.T) {
	seen := forSeeds(t, 1000, runtime.GOMAXPROCS(0), inLockstep(t))
	if t.Failed() || *seedCount > 0 {
		return
	}
	for _, event := range []string{"Retry", "death", "kill", "early close", "probed", "flush", "reply", "notification", "deregister"} {
		require.NotZero(t, seen[event], "no seed came to: %s", event)
	}
	for _, reason := range reasons {
		require.NotZero(t, seen[reason.Error()], "no operation ended with: %v", reason)
	}
}

func TestReplay(t *testing.T) {
	for seed := range uint64(40) {
		p := inLockstep(t)(newPlan(*firstSeed + seed))
		first, err := run(p)
		require.NoError(t, err, "seed %d", p.seed)
		again, err := run(p)
		require.NoError(t, err, "seed %d", p.seed)
		require.Equal(t, first.history, again.history, "seed %d took another course", p.seed)
	}
}

func TestConcurrent(t *testing.T) {
	forSeeds(t, 150, 1, func(p plan) plan { return p })
}

func TestServers(t *testing.T) {
	names := []string{"tcp"}
	if name := os.Getenv("LCI_SERVERS"); name != "" {
		names = []string{name}
	} else if runtime.GOOS == "linux" {
		names = append(names, "shm")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, 15, 1, func(p plan) plan { return p.onServers(name) })
		})
	}
}
