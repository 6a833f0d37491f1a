//go:build linux

package faulttest

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/lci"
)

func readProc(t testing.TB, name string) string {
	text, err := os.ReadFile("/proc/" + name)
	require.NoError(t, err)
	return string(text)
}

// procField returns the number that follows "field:" in a file of this process.
func procField(t testing.TB, file, field string) int {
	found := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+)`).FindStringSubmatch(readProc(t, "self/"+file))
	require.NotNil(t, found, "%s has no %s", file, field)
	n, err := strconv.Atoi(found[1])
	require.NoError(t, err)
	return n
}

func cpuTime(t testing.TB) time.Duration {
	var usage unix.Rusage
	require.NoError(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// descriptors returns what this process's descriptors refer to.
func descriptors(t testing.TB) (targets []string) {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, e := range entries {
		if target, err := os.Readlink("/proc/self/fd/" + e.Name()); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// sharedMappings returns this process's lines of /proc/self/maps for memory that
// it shares for writing.
func sharedMappings(t testing.TB) (lines []string) {
	for line := range strings.Lines(readProc(t, "self/maps")) {
		if strings.Contains(line, " rw-s ") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// holdings counts what a process could leak.
type holdings struct{ descriptors, mappings, goroutines int }

func held(t testing.TB) holdings {
	return holdings{len(descriptors(t)), len(sharedMappings(t)), runtime.NumGoroutine()}
}

// closeFirst closes the runtime that a job starts with, and returns what is held
// then. A fabric's library may keep what it took when it was loaded.
func closeFirst(t testing.TB, first *lci.Runtime) holdings {
	require.NoError(t, first.Barrier(t.Context()))
	require.NoError(t, first.Close())
	return held(t)
}

func stacks() string {
	text := make([]byte, mib)
	return string(text[:runtime.Stack(text, true)])
}

// requireAtMost waits for this process to hold no more than limit.
func requireAtMost(t testing.TB, limit holdings) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		now := held(t)
		if now.descriptors <= limit.descriptors && now.mappings <= limit.mappings && now.goroutines <= limit.goroutines {
			return
		}
		if time.Since(start) > patience {
			t.Fatalf("holding %+v, not %+v:\n%q\n%q\n%s", now, limit, descriptors(t), sharedMappings(t), stacks())
		}
	}
}

// requireNoPackets waits for all packets to be in their pools. A handler holds
// one until it returns, which not even Close waits for, and the collectives have
// handlers of their own.
func requireNoPackets(t testing.TB, rt *lci.Runtime) {
	t.Helper()
	eventually(t, "the return of all packets", func() bool {
		return !slices.ContainsFunc(rt.Stats(), func(s lci.DeviceStats) bool { return s.Packets != 0 })
	})
}

// spin keeps the processor for d, and calls nothing that yields it.
func spin(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}

func threads(t testing.TB) (ids []int) {
	entries, err := os.ReadDir("/proc/self/task")
	require.NoError(t, err)
	for _, e := range entries {
		id, err := strconv.Atoi(e.Name())
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return ids
}
