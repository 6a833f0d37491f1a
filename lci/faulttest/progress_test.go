//go:build linux

package faulttest

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

func TestBlockedReceivesTakeNoThreads(t *testing.T) {
	const receivers = 10_000
	job{ranks: 2}.run(t, func(t testing.TB, rt *lci.Runtime) {
		require.NoError(t, rt.Barrier(t.Context()))
		if rt.Rank() == 1 {
			ready.read(t)
			for i := range uint64(receivers) {
				require.NoError(t, rt.Send(t.Context(), 0, i, lci.Bytes([]uint64{i})))
			}
			return
		}
		before := procField(t, "status", "Threads")
		var wg sync.WaitGroup
		for i := range uint64(receivers) {
			wg.Go(func() {
				got := []uint64{receivers}
				if _, err := rt.Recv(t.Context(), 1, i, lci.Bytes(got)); err != nil || got[0] != i {
					t.Errorf("receiver %d got %d: %v", i, got[0], err)
				}
			})
		}
		eventually(t, "all to block", func() bool { return strings.Contains(dump(rt), "and 9900 more") })
		ready.write(t, true)
		wg.Wait()
		after := procField(t, "status", "Threads") // Go never ends one
		t.Logf("%d threads before, and %d after", before, after)
		require.Less(t, after, before+runtime.GOMAXPROCS(0)+32)
	})
}

// Rank 0 is outside the library, rank 1 in Recv, and rank 2 waits on a queue.
func TestIdleJobUsesNoProcessor(t *testing.T) {
	const settle, idle = 200 * time.Millisecond, time.Second
	onEachServer(t, func(t *testing.T, servers string) {
		t.Parallel()
		job{ranks: 3}.runOn(t, servers, func(t testing.TB, rt *lci.Runtime) {
			require.NoError(t, workload(t.Context(), rt, 0))
			runtime.GC()
			var wg sync.WaitGroup
			defer wg.Wait()
			if q := cq.New(); rt.Rank() > 0 {
				wg.Go(func() {
					var err error
					if rt.Rank() == 1 {
						_, err = rt.Recv(t.Context(), 1, tagTraffic, nil)
					} else if _, err = rt.PostRecv(2, tagTraffic, nil, q); err == nil {
						_, err = q.Wait(t.Context())
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			time.Sleep(settle)
			// The runtime may still be giving memory back, so a second look counts.
			used := idle
			for try := 0; try < 5 && used >= idle/100; try++ {
				before := cpuTime(t)
				time.Sleep(idle)
				used = cpuTime(t) - before
			}
			t.Logf("%v of processor time in %v", used, idle)
			require.NoError(t, rt.Send(t.Context(), rt.Rank(), tagTraffic, nil))
			require.Less(t, used, idle/100)
		})
	})
}

// shareOneProcessor confines all threads of this process to the first processor
// that it may use.
func shareOneProcessor(t testing.TB) {
	var allowed, one unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	runtime.GOMAXPROCS(1)
	for range 2 { // a thread may start during the first pass
		for _, thread := range threads(t) {
			require.NoError(t, unix.SchedSetaffinity(thread, &one))
		}
	}
}

func TestTokenRingOnOneProcessor(t *testing.T) {
	laps := repeats(1000)
	job{ranks: 8}.run(t, func(t testing.TB, rt *lci.Runtime) {
		shareOneProcessor(t)
		require.NoError(t, rt.Barrier(t.Context()))
		left, right := neighbours(rt)
		start, before, token := time.Now(), cpuTime(t), []int{0}
		for lap := range laps {
			if rt.Rank() > 0 || lap > 0 {
				_, err := rt.Recv(t.Context(), left, tagTraffic, lci.Bytes(token))
				require.NoError(t, err)
			}
			require.Equal(t, lap*rt.Size()+rt.Rank(), token[0])
			token[0]++
			require.NoError(t, rt.Send(t.Context(), right, tagTraffic, lci.Bytes(token)))
		}
		used := cpuTime(t) - before
		if rt.Rank() == 0 {
			t.Logf("%d laps in %v, with %v of processor time here", laps, time.Since(start), used)
		}
		// A rank that spun through its time slices would use several milliseconds a lap.
		require.Less(t, used, time.Duration(laps)*time.Millisecond)
		require.NoError(t, rt.Barrier(t.Context()))
	})
}

// onEachGOMAXPROCS runs a job of two with one processor for each, and with two.
func onEachGOMAXPROCS(t *testing.T, body func(testing.TB, *lci.Runtime)) {
	for name, procs := range map[string]int{"GOMAXPROCS=1": 1, "GOMAXPROCS=2": 2} {
		t.Run(name, func(t *testing.T) {
			job{ranks: 2, prepare: func(int) { runtime.GOMAXPROCS(procs) }}.run(t, body)
		})
	}
}

const finished note = "finished"

// computeUntilFinished never calls the library, nor yields.
func computeUntilFinished(t testing.TB) {
	for !finished.written() && t.Context().Err() == nil {
		spin(time.Millisecond)
	}
}

// The posts are the first contact, and pass both the credit and the eager limit.
func TestDeliveryWhileTheSenderComputes(t *testing.T) {
	onEachGOMAXPROCS(t, func(t testing.TB, rt *lci.Runtime) {
		streams := []stream{newStream(0, 1000, 8*kib), newStream(0, 2, 2*mib)}
		for _, s := range streams {
			for i := 0; rt.Rank() == 0 && i < s.count; i++ {
				require.NoError(t, accepted(rt.PostSend(1, tagTraffic, s.message(i), nil, lci.Queued())))
			}
		}
		if rt.Rank() == 0 {
			computeUntilFinished(t)
			return
		}
		start := time.Now()
		for _, s := range streams {
			drain(t, rt, []stream{s}, cq.New(), true)
		}
		t.Log("all came in", time.Since(start))
		finished.write(t, true)
	})
}

func TestGetWhileTheTargetComputes(t *testing.T) {
	onEachGOMAXPROCS(t, func(t testing.TB, rt *lci.Runtime) {
		data := pattern(0, 64)
		handles := shareHandles(t, rt, register(t, rt, data))
		if rt.Rank() == 0 {
			ready.write(t, true)
			computeUntilFinished(t)
			return
		}
		ready.read(t)
		took := make([]time.Duration, 11)
		for i := range took {
			time.Sleep(3 * time.Millisecond) // the target's progress goes back to sleep
			got, start := make([]byte, len(data)), time.Now()
			require.NoError(t, accepted(rt.Get(handles[0], 0, got, nil, lci.Blocking(t.Context()))))
			took[i] = time.Since(start)
			require.Equal(t, data, got)
		}
		slices.Sort(took)
		t.Logf("a get takes %v, and at most %v", took[len(took)/2], took[len(took)-1])
		finished.write(t, true)
	})
}

func TestManualProgressOnAndOff(t *testing.T) {
	const manual, sent note = "manual", "sent"
	job{ranks: 2}.run(t, func(t testing.TB, rt *lci.Runtime) {
		var handled atomic.Int32
		rt.HandleFunc(tagTraffic, func(lci.Message) { handled.Add(1) })
		require.NoError(t, rt.Barrier(t.Context()))
		for round := range 4 {
			if rt.Rank() == 1 {
				manual.of(round).read(t)
				require.NoError(t, accepted(rt.PutMD(0, tagTraffic, nil, nil, lci.Blocking(t.Context()))))
				sent.of(round).write(t, true)
				continue
			}
			rt.SetManualProgress(true)
			rt.Stats() // waits out a poll that had begun
			manual.of(round).write(t, true)
			sent.of(round).read(t)
			time.Sleep(20 * time.Millisecond)
			require.EqualValues(t, round, handled.Load(), "a handler ran without progress")
			rt.SetManualProgress(round%2 == 0)
			eventually(t, "the handler", func() bool {
				if round%2 == 0 {
					rt.Progress()
				}
				return int(handled.Load()) > round
			})
		}

		// No wake-up is lost to a switch that comes at any moment.
		var over atomic.Bool
		var wg sync.WaitGroup
		wg.Go(func() {
			for on := true; !over.Load(); on = !on {
				rt.SetManualProgress(on)
				time.Sleep(100 * time.Microsecond)
			}
		})
		defer wg.Wait()
		defer over.Store(true)
		for seed := range repeats(3) {
			require.NoError(t, workload(t.Context(), rt, seed))
		}
	})
}

func TestDumpOnSignal(t *testing.T) {
	const stderr note = "stderr"
	job{ranks: 2, prepare: func(int) { t.Setenv("LCI_DUMP_SIGNAL", "USR1") }}.run(t, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == 0 {
			stderr.takeStderr(t)
			require.NoError(t, accepted(rt.PostSend(1, 41, make([]byte, mib), nil, lci.Queued())))
			ready.write(t, os.Getpid())
			_, err := rt.Recv(t.Context(), 1, 42, nil)
			require.NoError(t, err)
			return
		}
		stuck := int(ready.number(t))
		eventually(t, "the dump", func() bool {
			require.NoError(t, unix.Kill(stuck, unix.SIGUSR1))
			text := stderr.read(t)
			return strings.Contains(text, "receive from rank 1 with tag 42: waits for a message") &&
				strings.Contains(text, "send of 1048576 bytes to rank 1 with tag 41: waits for a matching receive")
		})
		_, err := rt.Recv(t.Context(), 0, 41, make([]byte, mib))
		require.NoError(t, errors.Join(err, rt.Send(t.Context(), 0, 42, nil)))
	})
}
