//go:build linux && integration

package faulttest

import (
	"bytes"
	"errors"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/lci"
)

// unshare starts a command in a new user namespace, or as root without one, and
// in the namespaces of the flags that follow.
const unshare = `exec unshare $([ "$(id -u)" = 0 ] || echo --map-root-user) `

// Every rank is process 1, so that attaching by a peer's own number would reach
// the wrong memory.
func TestPIDNamespaces(t *testing.T) {
	const isolated = unshare + `--pid --kill-child --mount-proc "$0"`
	t.Run("all", func(t *testing.T) { requireProgramPasses(t, isolated) })
	t.Run("some", func(t *testing.T) { requireProgramPasses(t, `[ "$PMI_RANK" -lt 2 ] || exec "$0"; `+isolated) })
}

func TestDevShm(t *testing.T) {
	for name, mount := range map[string]string{
		"tiny":    "mount -t tmpfs -o size=4k none /dev/shm",
		"missing": "mount -t tmpfs none /dev; test ! -e /dev/shm",
	} {
		t.Run(name, func(t *testing.T) {
			requireProgramPasses(t, unshare+`--mount sh -ec '`+mount+`; exec "$0"' "$0"`)
		})
	}
}

// Only a few of the sender's pages are touched, so the test takes the memory of
// one message.
func TestMessageBeyond4GiB(t *testing.T) {
	const size, stride, markSize = 4<<30 + mib + 3, 64 * mib, 64
	job{ranks: 2}.run(t, func(t testing.TB, rt *lci.Runtime) {
		buf := untouched(t, size)
		eachMark := func(visit func(place, mark []byte)) {
			for at := 0; at < size; at += stride {
				visit(buf[at:][:markSize], pattern(at/stride, markSize))
			}
			visit(buf[size-markSize:], pattern(1000, markSize))
		}
		if rt.Rank() == 0 {
			eachMark(func(place, mark []byte) { copy(place, mark) })
			require.NoError(t, rt.Send(t.Context(), 1, tagTraffic, buf))
			return
		}
		start := time.Now()
		s, err := rt.Recv(t.Context(), 0, tagTraffic, buf)
		require.NoError(t, err)
		t.Log("it took", time.Since(start))
		require.Equal(t, size, s.Len)
		eachMark(func(place, mark []byte) {
			require.Equal(t, mark, place)
			clear(place)
		})
		require.Equal(t, size, bytes.Count(buf, []byte{0}))
	})
}

func TestAlltoallOn64Ranks(t *testing.T) {
	const ranks, block = 64, 2 * kib
	job{ranks: ranks}.run(t, func(t testing.TB, rt *lci.Runtime) {
		src, dst := make([]int64, ranks*block), make([]int64, ranks*block)
		value := func(round, from, to, i int) int64 { return int64(((round*ranks+from)*ranks+to)*block + i) }
		// There are enough rounds to touch every page of a ring of shared memory.
		for round := range 20 {
			for i := range src {
				src[i] = value(round, rt.Rank(), i/block, i%block)
			}
			require.NoError(t, rt.Do(t.Context(), lci.Alltoall(dst, src)))
			for i, got := range dst {
				if got != value(round, i/block, rt.Rank(), i%block) {
					t.Fatalf("element %d is wrong in round %d", i, round)
				}
			}
		}
		require.GreaterOrEqual(t, len(rt.Stats()[0].Peers), ranks-1)
		all := make([]int, ranks)
		require.NoError(t, errors.Join(rt.Barrier(t.Context()), rt.Do(t.Context(), lci.Allgather(all, []int{procField(t, "smaps_rollup", "Pss")}))))
		if slices.Sort(all); rt.Rank() == 0 {
			t.Logf("the proportional set size is %d KiB, and at most %d", all[ranks/2], all[ranks-1])
			if !raceDetector() {
				require.Less(t, all[ranks-1]*kib, 32*mib)
			}
		}
	})
}

// untouched returns memory that the garbage collector and the race detector
// leave alone.
func untouched(t testing.TB, size int) []byte {
	buf, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	_ = unix.Madvise(buf, unix.MADV_HUGEPAGE) // only for speed
	return buf
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
