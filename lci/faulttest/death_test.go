//go:build linux

package faulttest

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// In these tests, ranks 0 and 1 survive the victim.
const victim = 2

var withVictim = job{ranks: 3, dying: []int{victim}}

const (
	tagTraffic = iota
	tagNever
	tagLastWords
	tagSurvivors

	ready note = "ready"
	died  note = "died"
)

// die kills this process within a delay that is at most limit.
func die(t testing.TB, limit time.Duration) {
	time.Sleep(rand.N(limit))
	died.write(t, time.Now().UnixNano())
	require.NoError(t, unix.Kill(os.Getpid(), unix.SIGKILL))
	select {}
}

func dieWhenReady(t testing.TB) {
	ready.of(0).read(t)
	ready.of(1).read(t)
	die(t, 2*time.Millisecond)
}

func requireNamesVictim(t testing.TB, err error) {
	t.Helper()
	var dead *lci.PeerError
	require.ErrorAs(t, err, &dead)
	require.Equal(t, victim, dead.Rank, "%v", err)
}

// requireNoticed checks an error that has just come. Its limit is below the
// default PeerTimeout, which a death on this host must not wait for.
func requireNoticed(t testing.TB, err error) {
	t.Helper()
	now := time.Now()
	requireNamesVictim(t, err)
	took := now.Sub(time.Unix(0, died.number(t)))
	t.Logf("noticed after %v", took.Round(10*time.Microsecond))
	require.Positive(t, took)
	require.Less(t, took, patience)
}

// watch returns a check that OnFailure has told of the victim, and nothing else.
func watch(t testing.TB, rt *lci.Runtime) (toldOnce func()) {
	told := make(chan *lci.PeerError, 8)
	rt.OnFailure(func(err *lci.PeerError) { told <- err })
	return func() {
		t.Helper()
		eventually(t, "OnFailure", func() bool { return len(told) > 0 })
		requireNamesVictim(t, <-told)
		require.Empty(t, told)
	}
}

// carryOn has the survivors talk, shrink, reduce and close.
func carryOn(t testing.TB, rt *lci.Runtime) {
	t.Helper()
	require.NoError(t, exchange(tagSurvivors, mib)(t.Context(), rt, 1-rt.Rank(), lci.Handle{}))
	team, err := rt.Shrink(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int{0, 1, -1}, []int{team.WorldRank(0), team.WorldRank(1), team.WorldRank(2)})
	sum := []int{10 + rt.Rank()}
	require.NoError(t, team.Do(t.Context(), lci.Allreduce(sum, sum, lci.Sum[int]())))
	require.Equal(t, 21, sum[0])
	if err := rt.Close(); err != nil { // it may report what the victim did not take
		requireNamesVictim(t, err)
	}
}

// A step is one round of traffic with a peer, who owns the region of h.
type step func(ctx context.Context, rt *lci.Runtime, peer int, h lci.Handle) error

func exchange(tag uint64, size int) step {
	return func(ctx context.Context, rt *lci.Runtime, peer int, _ lci.Handle) error {
		var received cq.Sync
		if _, err := rt.PostRecv(peer, tag, make([]byte, size), &received); err != nil {
			return err
		}
		sendErr := rt.Send(ctx, peer, tag, make([]byte, size))
		_, err := received.Wait(ctx, nil)
		return errors.Join(sendErr, err)
	}
}

func put(size int) step {
	return func(ctx context.Context, rt *lci.Runtime, _ int, h lci.Handle) error {
		return accepted(rt.Put(h, rt.Rank()*size, make([]byte, size), nil, lci.Blocking(ctx)))
	}
}

func get(size int) step {
	return func(ctx context.Context, rt *lci.Runtime, _ int, h lci.Handle) error {
		return accepted(rt.Get(h, 0, make([]byte, size), nil, lci.Blocking(ctx)))
	}
}

func fetchAdd(ctx context.Context, rt *lci.Runtime, _ int, h lci.Handle) error {
	return accepted(rt.FetchAdd(h, 0, 1, nil, nil, lci.Blocking(ctx)))
}

func putMD(ctx context.Context, rt *lci.Runtime, peer int, _ lci.Handle) error {
	return accepted(rt.PutMD(peer, tagTraffic, make([]byte, mib), nil, lci.Blocking(ctx)))
}

func allreduce(ctx context.Context, rt *lci.Runtime, _ int, _ lci.Handle) error {
	values := make([]int64, 64*kib)
	return rt.Do(ctx, lci.Allreduce(values, values, lci.Sum[int64]()))
}

// The victim and each survivor repeat a step towards each other.
func TestKilledMidway(t *testing.T) {
	const large = 2 * mib
	for _, c := range []struct {
		name                      string
		step                      step
		noRMA, mapped, collective bool
	}{
		{name: "eager", step: exchange(tagTraffic, 64)},
		{name: "large", step: exchange(tagTraffic, large)},
		{name: "large in frames", step: exchange(tagTraffic, large), noRMA: true},
		{name: "putmd", step: putMD},
		{name: "put", step: put(64)},
		{name: "leased put", step: put(large)},
		{name: "mapped put", step: put(large), mapped: true},
		{name: "get", step: get(large), noRMA: true},
		{name: "leased get", step: get(large)},
		{name: "mapped get", step: get(64), mapped: true},
		{name: "atomic", step: fetchAdd},
		{name: "collective", step: allreduce, collective: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := withVictim
			j.config.NoRMA = c.noRMA
			j.run(t, func(t testing.TB, rt *lci.Runtime) {
				rt.HandleFunc(tagTraffic, func(lci.Message) {})
				region := register(t, rt, make([]byte, 3*large))
				if c.mapped {
					region = alloc(t, rt, 3*large)
				}
				handles := shareHandles(t, rt, region)
				repeat := func(peer int) (err error) {
					for round := 0; err == nil; round++ {
						if round == 4 && peer == victim { // any lease is in force
							ready.of(rt.Rank()).write(t, true)
						}
						err = c.step(t.Context(), rt, peer, handles[peer])
					}
					return err
				}
				if rt.Rank() != victim {
					survive(t, rt, func() error { return repeat(victim) })
					return
				}
				for peer := range victim {
					require.NoError(t, rt.Send(t.Context(), peer, tagLastWords, pattern(peer, 100)))
					if peer == 0 || !c.collective {
						go func() { t.Error(repeat(peer)) }()
					}
				}
				dieWhenReady(t)
			})
		})
	}
}

// survive checks all that a survivor is promised, around work that the victim's
// death must end.
func survive(t testing.TB, rt *lci.Runtime, work func() error) {
	toldOnce := watch(t, rt)
	_, err := rt.Probe(t.Context(), victim, tagLastWords)
	require.NoError(t, err)
	pending, wildcard := cq.New(), cq.New()
	_, err = rt.PostRecv(victim, tagNever, nil, pending)
	require.NoError(t, err)
	require.NoError(t, accepted(rt.PostSend(victim, tagNever, make([]byte, mib), pending, lci.Queued())))
	fromAny, err := rt.PostRecv(lci.AnyRank, tagNever, nil, wildcard)
	require.NoError(t, err)

	requireNoticed(t, work())
	for range 2 {
		s, err := pending.Wait(t.Context())
		require.NoError(t, err)
		requireNamesVictim(t, s.Err)
	}
	requireNamesVictim(t, rt.Send(t.Context(), victim, tagNever, nil))
	s, err := rt.Recv(t.Context(), victim, tagLastWords, make([]byte, 100))
	require.NoError(t, err)
	require.Equal(t, pattern(rt.Rank(), 100), s.Data)
	require.True(t, fromAny.Cancel())
	carryOn(t, rt)
	toldOnce()
	require.Zero(t, pending.Len())
	requireNoPackets(t, rt)
}

// Rank 0 asks before the death and rank 1 after it.
func TestKilledBeforeAnyContact(t *testing.T) {
	withVictim.run(t, func(t testing.TB, rt *lci.Runtime) {
		toldOnce := watch(t, rt)
		switch rt.Rank() {
		case victim:
			dieWhenReady(t)
		case 1:
			ready.of(1).write(t, true)
			note("noticed").read(t)
		}
		ready.of(rt.Rank()).write(t, true)
		_, err := rt.Recv(t.Context(), victim, tagNever, nil)
		requireNoticed(t, err)
		if rt.Rank() == 0 {
			note("noticed").write(t, true)
		}
		carryOn(t, rt)
		toldOnce()
	})
}

// The victim makes no progress, so that only its death ends the Retry.
func TestKilledWhilePostsSayRetry(t *testing.T) {
	withVictim.run(t, func(t testing.TB, rt *lci.Runtime) {
		require.NoError(t, workload(t.Context(), rt, 0))
		require.NoError(t, rt.Barrier(t.Context()))
		if rt.Rank() == victim {
			rt.SetManualProgress(true)
			dieWhenReady(t)
		}
		data := make([]byte, kib)
		var err error
		for refusals := 0; err == nil || errors.Is(err, errRetry); rt.Progress() {
			if err = accepted(rt.PostSend(victim, tagNever, data, nil)); err != nil {
				if refusals++; refusals == 1000 {
					ready.of(rt.Rank()).write(t, true)
				}
			}
		}
		requireNoticed(t, err)
		carryOn(t, rt)
	})
}

// The victim's Close waits for the survivors to take its large sends.
func TestKilledWhileClosing(t *testing.T) {
	withVictim.run(t, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == victim {
			for peer := range victim {
				require.NoError(t, accepted(rt.PostSend(peer, tagLastWords, pattern(0, 100), nil, lci.Queued())))
				require.NoError(t, accepted(rt.PostSend(peer, tagTraffic, make([]byte, mib), nil, lci.Queued())))
			}
			go func() { t.Error("Close returned", rt.Close()) }()
			dieWhenReady(t)
		}
		_, err := rt.Probe(t.Context(), victim, tagTraffic)
		require.NoError(t, err)
		require.ErrorIs(t, rt.Send(t.Context(), victim, tagNever, make([]byte, mib)), lci.ErrPeerClosed)
		ready.of(rt.Rank()).write(t, true)
		_, err = rt.Recv(t.Context(), victim, tagNever, nil)
		requireNoticed(t, err)
		require.ErrorIs(t, err, lci.ErrPeerClosed)
		_, err = rt.Recv(t.Context(), victim, tagTraffic, make([]byte, mib))
		requireNamesVictim(t, err)
		s, err := rt.Recv(t.Context(), victim, tagLastWords, make([]byte, 100))
		require.NoError(t, err)
		require.Equal(t, pattern(0, 100), s.Data)
		carryOn(t, rt)
	})
}

// The ranks open runtime after runtime, and the victim dies somewhere in that.
// A survivor's opening fails, or else its first receive does.
func TestKilledWhileOpening(t *testing.T) {
	onEachServer(t, func(t *testing.T, servers string) {
		if servers == "tcp" { // a rank that has died can be taken for one on another host
			t.Setenv("LCI_NICS", "lo")
		}
		for range repeats(10) {
			withVictim.runOn(t, servers, func(t testing.TB, first *lci.Runtime) {
				before := closeFirst(t, first)
				if first.Rank() == victim {
					go die(t, 10*time.Millisecond)
					for {
						open(t, lci.Config{})
					}
				}
				var opened []*lci.Runtime
				rt, err := lci.Open(t.Context())
				for ; err == nil; rt, err = lci.Open(t.Context()) {
					opened = append(opened, rt)
				}
				// The other survivor may have failed first, and be the first that is seen to end.
				require.Regexp(t, `ranks? [0-9, and]*2|rank [01] ended without arriving$`, err.Error())
				for _, rt := range opened {
					_, err := rt.Recv(t.Context(), victim, tagNever, nil)
					requireNamesVictim(t, err)
					require.NoError(t, rt.Close())
				}
				requireAtMost(t, before)
			})
		}
	})
}

// socketNames returns the names of the Unix sockets for whose inodes keep is true.
func socketNames(t testing.TB, keep func(inode string) bool) (names []string) {
	for line := range strings.Lines(readProc(t, "net/unix")) {
		if f := strings.Fields(line); len(f) == 8 && keep(f[6]) {
			names = append(names, f[7])
		}
	}
	return names
}

func TestKilledLeavesNothing(t *testing.T) {
	withVictim.run(t, func(t testing.TB, first *lci.Runtime) {
		before := closeFirst(t, first)
		rt := open(t, lci.Config{})
		handles := shareHandles(t, rt, alloc(t, rt, mib))
		require.NoError(t, workload(t.Context(), rt, 0))
		for range 3 {
			require.NoError(t, get(mib)(t.Context(), rt, victim, handles[victim]))
		}
		if first.Rank() == victim {
			for _, line := range sharedMappings(t) {
				require.NotRegexp(t, `/SYSV|/dev/shm/.*[^)]$|/tmp/.*[^)]$`, line, "it would outlive the job")
			}
			own := descriptors(t)
			names := socketNames(t, func(inode string) bool { return slices.Contains(own, "socket:["+inode+"]") })
			note("sockets").write(t, strings.Join(names, " "))
			dieWhenReady(t)
		}
		ready.of(rt.Rank()).write(t, true)
		_, err := rt.Recv(t.Context(), victim, tagNever, nil)
		requireNoticed(t, err)
		carryOn(t, rt)
		requireAtMost(t, before)
		for name := range strings.FieldsSeq(note("sockets").read(t)) {
			require.NoFileExists(t, name)
			eventually(t, "the end of socket "+name, func() bool {
				return !slices.Contains(socketNames(t, func(string) bool { return true }), name)
			})
		}
	})
}

func TestHandlerPanicEndsItsProcess(t *testing.T) {
	const trace note = "trace"
	withVictim.run(t, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == victim {
			trace.takeStderr(t)
			rt.SetManualProgress(true) // so that the handler runs under this function
			rt.HandleFunc(tagTraffic, panickingHandler)
			defer func() { t.Error("the waiter recovered", recover()) }()
			ready.write(t, true)
			for t.Context().Err() == nil {
				rt.Progress()
			}
			return
		}
		if ready.read(t); rt.Rank() == 0 {
			require.NoError(t, accepted(rt.PutMD(victim, tagTraffic, nil, nil, lci.Blocking(t.Context()))))
		}
		_, err := rt.Recv(t.Context(), victim, tagNever, nil)
		requireNamesVictim(t, err)
		require.Regexp(t, `(?s)^panic: out of cheese.*goroutine \d+.*panickingHandler.*Progress`, trace.read(t))
		carryOn(t, rt)
	})
}

func panickingHandler(lci.Message) { panic("out of cheese") }
