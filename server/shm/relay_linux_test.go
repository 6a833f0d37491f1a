package shm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

// relayRead has owner start a relayed read of n random bytes of helper's.
func relayRead(t *testing.T, owner, helper *conn, id uint64, n int) (source, sink []byte) {
	source, sink = make([]byte, n), make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(source)
	memory, err := helper.srv.Register(source, server.RemoteRead)
	require.NoError(t, err)
	owner.ways = nil
	owner.wayFor(n, false, false).relay = true
	require.True(t, owner.Transfer(&server.Transfer{Op: server.Read, ID: id, Local: sink, Key: memory.AppendKey(nil, helper)}))
	return source, sink
}

// Whoever polls when, each read ends once and whole, and frames keep their order.
func TestRelayedReads(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		owner, helper := ends(64)
		var sources, sinks [][]byte
		for id := range uint64(1 + rng.IntN(jobSlots+4)) {
			source, sink := relayRead(t, owner, helper, id, helpFrom+rng.IntN(1<<rng.IntN(21)))
			sources, sinks = append(sources, source), append(sinks, sink)
		}
		var ev server.Events
		var sent, received uint64
		for open := len(sinks); open > 0; ev.Reset() {
			if rng.IntN(2) == 0 {
				helper.poll(&ev, pollFrames)
				require.True(t, helper.Send(0, sent, nil), "pieces leave room for frames")
				sent++
				continue
			}
			owner.poll(&ev, pollFrames)
			for _, f := range ev.Frames {
				require.Equal(t, received, f.Tag)
				received++
			}
			for _, done := range ev.Done {
				require.NoError(t, done.Err)
				require.True(t, bytes.Equal(sources[done.ID], sinks[done.ID]), "seed %d", seed)
				sources[done.ID] = nil
				open--
			}
		}
		require.Zero(t, owner.usedJobs)
	}
}

func TestRelayNeedsOnlyOneSideToCopy(t *testing.T) {
	for name, helps := range map[string]bool{"the helper relays": true, "the helper is away": false} {
		owner, helper := ends(2)
		source, sink := relayRead(t, owner, helper, 1, relayBytes)
		var ev server.Events
		if helps {
			owner.pid = 0 // a direct read would fail
			helper.poll(&ev, pollFrames)
		}
		for len(ev.Done) == 0 {
			owner.poll(&ev, pollFrames)
		}
		require.Equal(t, []server.Done{{ID: 1}}, ev.Done, name)
		require.True(t, bytes.Equal(source, sink), name)
	}
}

// A helper whose owner has stopped reading must be able to sleep.
func TestHelperWithFullRingParks(t *testing.T) {
	owner, helper := ends(2)
	relayRead(t, owner, helper, 1, maxTransfer)
	var ev server.Events
	for range maxTransfer / relayBytes {
		helper.poll(&ev, pollFrames)
	}
	require.NotZero(t, helper.offered)
	require.False(t, helper.hasWork())
	owner.relayedAt = time.Hour // it stays patient
	for range 2 {
		owner.poll(&ev, pollFrames)
	}
	require.True(t, helper.hasWork())
}

func TestPieceOfFailedReadIsDropped(t *testing.T) {
	owner, helper := ends(2)
	_, sink := relayRead(t, owner, helper, 1, helpFrom)
	var ev server.Events
	helper.poll(&ev, pollFrames)
	owner.transfers[0].err = errors.New("failed")
	owner.advance(&ev)
	require.Len(t, ev.Done, 1)

	source, next := relayRead(t, owner, helper, 2, helpFrom) // in the same slot
	for ev.Reset(); len(ev.Done) == 0; {
		owner.poll(&ev, pollFrames)
	}
	require.True(t, bytes.Equal(source, next))
	require.True(t, bytes.Equal(make([]byte, helpFrom), sink))
}

func TestWayFollowsTheFasterOne(t *testing.T) {
	w := new(conn).wayFor(1<<20, false, false)
	for _, relayWins := range []bool{true, false, true} {
		const reads = 4 * maxRest
		losing := 0
		for i := range 2 * reads {
			relay, timed := w.next()
			took := time.Millisecond
			if relay != relayWins {
				took *= 2
				losing += i / reads
			}
			if timed {
				w.done(relay, 1<<20, took)
			}
		}
		require.Equal(t, relayWins, w.relay)
		require.Positive(t, losing, "it goes on trying the other")
		require.Less(t, losing, reads/100)
	}
}

// A peer whose frames keep the ring full has no room for pieces.
func TestReadEndsBesideAFloodOfFrames(t *testing.T) {
	owner, helper := ends(2)
	source, sink := relayRead(t, owner, helper, 1, relayBytes)
	body := make([]byte, 8<<10)
	var ev server.Events
	for polls := 0; len(ev.Done) == 0; polls++ {
		require.Less(t, polls, 1000)
		for helper.Send(0, 0, body) {
			continue
		}
		helper.poll(&ev, pollFrames)
		ev.Reset()
		owner.poll(&ev, pollFrames)
	}
	require.Equal(t, []server.Done{{ID: 1}}, ev.Done)
	require.True(t, bytes.Equal(source, sink))
}

// Each read that ends is followed by another, which takes its slot. The clock
// stands still, so that the owner stays patient.
func TestStreamOfRelayedReadsPassesNoneOver(t *testing.T) { synctest.Test(t, streamOfRelayedReads) }

func streamOfRelayedReads(t *testing.T) {
	for _, n := range []int{relayBytes, 200 << 10, 1 << 20} {
		const window = 8
		owner, helper := ends(2)
		open := map[uint64]bool{}
		var ev server.Events
		for id := uint64(0); id < 10*window; ev.Reset() {
			for ; len(open) < window; id++ {
				relayRead(t, owner, helper, id, n)
				open[id] = true
				require.False(t, open[id-3*window], "read %d of %d bytes still waits", id-3*window, n)
			}
			helper.poll(&ev, pollFrames)
			owner.poll(&ev, pollFrames)
			for _, done := range ev.Done {
				delete(open, done.ID)
			}
		}
	}
}
