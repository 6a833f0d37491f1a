//go:build linux

package faulttest

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// dawdle does nothing half of the time, and else waits for up to 200 µs.
func dawdle() { spin(rand.N(400*time.Microsecond) - 200*time.Microsecond) }

// Each round is a new runtime, whose first contact is the message itself.
func TestSendThenCloseAtOnce(t *testing.T) {
	sizes := []int{0, 8, 3 * kib, 70 * kib, 300 * kib}
	source := pattern(0, mib)
	job{ranks: 2}.run(t, func(t testing.TB, first *lci.Runtime) {
		before, buf := closeFirst(t, first), make([]byte, mib)
		for round := range repeats(1000) {
			rt, data := open(t, lci.Config{}), source[round:][:sizes[round%len(sizes)]]
			peer := 1 - rt.Rank()
			if dawdle(); rt.Rank() == round%2 {
				require.NoError(t, accepted(rt.PostSend(peer, tagTraffic, data, nil, lci.Queued())))
			} else {
				s, err := rt.Recv(t.Context(), []int{peer, lci.AnyRank}[rand.N(2)], tagTraffic, buf)
				require.NoError(t, err, "round %d", round)
				require.True(t, bytes.Equal(data, s.Data), "round %d", round)
				dawdle()
			}
			require.NoError(t, rt.Close(), "round %d", round)
		}
		requireAtMost(t, before)
	})
}

func TestCloseAmidUnfinishedWork(t *testing.T) {
	job{ranks: 3}.run(t, func(t testing.TB, first *lci.Runtime) {
		before, data := closeFirst(t, first), make([]byte, mib)
		for round := range repeats(5) {
			rt := open(t, lci.Config{Budget: minBudget})
			device, err := rt.NewDevice()
			require.NoError(t, err)
			registered, mapped := shareHandles(t, rt, register(t, rt, make([]byte, 3*mib))), shareHandles(t, rt, alloc(t, rt, 3*mib))
			for peer := range rt.Size() {
				for range 3 {
					require.NoError(t, put(mib)(t.Context(), rt, peer, registered[peer]))
					require.NoError(t, put(mib)(t.Context(), rt, peer, mapped[peer]))
				}
			}
			var signals cq.Counter
			posts := uint64(0)
			for _, team := range []*lci.Team{rt.Team, device.Team} {
				for peer := range rt.Size() {
					for i := range 200 {
						part := data[:[]int{8, 4 * kib, mib}[i%3]]
						_, err := team.PostRecv(peer, tagNever, nil, &signals)
						require.NoError(t, errors.Join(err,
							accepted(team.PostSend(peer, tagTraffic, part, &signals, lci.Queued(), lci.AlwaysSignal())),
							accepted(team.PutMD(peer, tagTraffic, part, &signals, lci.Queued(), lci.AlwaysSignal()))))
						posts += 3
					}
				}
			}
			ready.of(round*rt.Size()+rt.Rank()).write(t, true)
			for peer := range rt.Size() {
				ready.of(round*rt.Size() + peer).read(t)
			}
			dawdle()
			require.NoError(t, rt.Close())
			require.Equal(t, posts, signals.Count())
			requireNoPackets(t, rt)
		}
		requireAtMost(t, before)
	})
}

func TestCloseReportsWhatItDropped(t *testing.T) {
	const closed note = "closed"
	job{ranks: 2, config: lci.Config{CloseTimeout: 200 * time.Millisecond}}.run(t, func(t testing.TB, rt *lci.Runtime) {
		require.NoError(t, rt.Barrier(t.Context()))
		if rt.Rank() == 1 {
			closed.read(t)
			_, err := rt.Recv(t.Context(), 0, tagTraffic, make([]byte, mib))
			require.ErrorAs(t, err, new(*lci.PeerError))
			return
		}
		var sent cq.Sync
		require.NoError(t, accepted(rt.PostSend(1, tagTraffic, make([]byte, mib), &sent, lci.Queued())))
		err := rt.Close()
		closed.write(t, true)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Regexp(t, `dropped 1 unfinished.*ranks \[1\].*LCI_CLOSE_TIMEOUT`, err.Error())
		_, err = sent.Wait(t.Context(), nil)
		require.ErrorIs(t, err, lci.ErrClosed)
	})
}

func TestAllocAndDeregisterLeakNothing(t *testing.T) {
	job{ranks: 2}.run(t, func(t testing.TB, rt *lci.Runtime) {
		peer := 1 - rt.Rank()
		round := func() {
			region := alloc(t, rt, 256*kib)
			handles := shareHandles(t, rt, region)
			for range 3 {
				require.NoError(t, put(64*kib)(t.Context(), rt, peer, handles[peer]))
			}
			var received cq.Sync
			_, err := rt.PostRecv(peer, tagTraffic, make([]byte, 128*kib), &received)
			require.NoError(t, errors.Join(err, rt.Send(t.Context(), peer, tagTraffic, region.Bytes()[128*kib:])))
			_, err = received.Wait(t.Context(), nil)
			require.NoError(t, errors.Join(err, rt.Barrier(t.Context()), region.Deregister(t.Context())))
		}
		round()
		before, heap := held(t), liveHeap()
		for range repeats(300) {
			round()
		}
		require.NoError(t, rt.Barrier(t.Context()))
		// A device takes a few things when it first needs them, and unmaps the
		// peer's last segments only when it is sent the next.
		const slack = 4
		requireAtMost(t, holdings{before.descriptors + slack, before.mappings + slack, before.goroutines + slack})
		require.Less(t, liveHeap()-heap, mib)
		requireNoPackets(t, rt)
	})
}

// Rank 1 is stopped, and rank 2 makes no progress, for longer than the
// PeerTimeout. Rank 0 fills its connections to them, and rank 3 makes its first.
func TestSlowRanksAreNotDead(t *testing.T) {
	const timeout = 4 * time.Second
	const pid, paused, resume note = "pid", "paused", "resume"
	onEachServer(t, func(t *testing.T, servers string) {
		t.Parallel()
		job{ranks: 4, config: lci.Config{PeerTimeout: timeout}}.runOn(t, servers, func(t testing.TB, rt *lci.Runtime) {
			rt.OnFailure(func(err *lci.PeerError) { t.Error(err) })
			streams := []stream{0: newStream(0, 2000, 8*kib), 3: newStream(3, 4, mib)}
			switch rt.Rank() {
			case 0:
				require.NoError(t, errors.Join(rt.Send(t.Context(), 1, tagSurvivors, nil), rt.Send(t.Context(), 2, tagSurvivors, nil)))
				stopped := int(pid.number(t))
				ready.read(t)
				require.NoError(t, unix.Kill(stopped, unix.SIGSTOP))
				eventually(t, "the stop", func() bool { return strings.Contains(readProc(t, pid.read(t)+"/stat"), ") T ") })
				paused.write(t, true)
				defer time.AfterFunc(timeout+time.Second, func() {
					resume.write(t, true)
					_ = unix.Kill(stopped, unix.SIGCONT) // or the job times out
				}).Stop()
			case 1:
				_, err := rt.Recv(t.Context(), 0, tagSurvivors, nil)
				require.NoError(t, err)
				pid.write(t, os.Getpid())
				resume.read(t)
			case 2:
				_, err := rt.Recv(t.Context(), 0, tagSurvivors, nil)
				require.NoError(t, err)
				rt.SetManualProgress(true)
				ready.write(t, true)
				resume.read(t)
			case 3:
				paused.read(t)
			}
			if s := streams[rt.Rank()]; s.count == 0 {
				drain(t, rt, streams, cq.New(), true)
			} else {
				for i := range 2 * s.count {
					require.NoError(t, accepted(rt.PostSend(1+i%2, tagTraffic, s.message(i/2), nil, lci.Queued())))
				}
				require.NoError(t, rt.Flush(t.Context()))
			}
			require.NoError(t, rt.Barrier(t.Context()))
		})
	})
}
