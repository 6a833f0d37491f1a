package lci_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/pool"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

func TestFailedBlockingPutBLeavesThePacket(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		packet, _ := rt.Packet(pool.MaxSize)
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := rt.PutB(0, 1, packet, nil, lci.Blocking(brief))
		require.ErrorIs(t, err, context.DeadlineExceeded)

		rt.HandleFunc(1, func(lci.Message) {})
		must(t)(rt.PutB(0, 1, packet, nil, lci.Blocking(t.Context())))
		require.ErrorIs(t, packet.Release(), pool.ErrNotOwned)
	})
}

func TestClosedTeamTakesNoLateMessage(t *testing.T) {
	lcitest.Options{Config: func(int) lci.Config { return lci.Config{ManualProgress: true} }}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		ctx := t.Context()
		team, err := rt.Dup(ctx)
		require.NoError(t, err)
		if rt.Rank() == 1 {
			require.NoError(t, team.Close())
		}
		require.NoError(t, rt.Barrier(ctx))
		for range 1000 {
			if rt.Rank() == 0 {
				require.NoError(t, team.Send(ctx, 1, 0, nil))
			} else {
				_, err := team.Recv(ctx, lci.AnyRank, 0, nil)
				require.ErrorIs(t, err, lci.ErrClosed)
			}
		}
		require.NoError(t, rt.Barrier(ctx))
	})
}

func TestHandlerClosesItsExclusiveDevice(t *testing.T) {
	lcitest.Options{Timeout: 5 * time.Second}.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		dev, err := rt.NewExclusiveDevice()
		require.NoError(t, err)
		dev.HandleFunc(1, func(lci.Message) { assert.NoError(t, dev.Close()) })
		accepted(t)(dev.PutCopy(0, 1, nil))
		require.ErrorIs(t, dev.ProgressUntil(t.Context(), func() bool { return false }), lci.ErrClosed)
		require.ErrorIs(t, dev.Close(), lci.ErrClosed)
	})
}

// A grant is still on its way when its region ends, and a second request for
// the lease has followed it.
func TestLateGrantDoesNotReviveAHandle(t *testing.T) {
	handles, step := make(chan lci.Handle, 1), make(chan struct{})
	memory := make([]byte, 1<<16)
	network := sim.Config{Local: sim.Link{Bulk: server.RMA, Mapper: true}}
	lcitest.Options{Sim: network}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		ctx := soon(t)
		dev, err := rt.NewExclusiveDevice()
		require.NoError(t, err)
		require.NoError(t, dev.Barrier(ctx))
		if rt.Rank() == 0 {
			region, err := rt.Register(memory)
			require.NoError(t, err)
			handles <- region.Handle()
			_, err = dev.Recv(ctx, 1, 0, nil) // so the request has been granted
			require.NoError(t, err)
			ended := cq.New()
			require.NoError(t, region.PostDeregister(ended))
			require.NoError(t, dev.Send(ctx, 1, 0, nil))
			require.NoError(t, dev.ProgressUntil(ctx, func() bool { return ended.Len() > 0 }))
			step <- struct{}{}
			<-step
			require.NoError(t, dev.Barrier(ctx))
			return
		}
		h, data := <-handles, pattern(1, len(memory))
		var early, late cq.Counter
		for range 2 { // the second asks for a lease
			accepted(t)(dev.Put(h, 0, make([]byte, len(memory)), &early))
		}
		require.NoError(t, dev.Send(ctx, 0, 0, nil))
		<-step
		for range 2 {
			accepted(t)(dev.Put(h, 0, data, &late))
		}
		_, err = dev.Recv(ctx, 0, 0, nil) // so the grant has come
		assert.NoError(t, err)
		accepted(t)(dev.Put(h, 0, data, &late, lci.AlwaysSignal()))
		dev.Progress()
		close(step)
		require.NoError(t, dev.Barrier(ctx))
		require.NoError(t, dev.Flush(ctx))
		require.ErrorIs(t, late.Err(), lci.ErrBadHandle)
		require.True(t, bytes.Equal(make([]byte, len(memory)), memory), "a put with a stale handle changed the memory")
	})
}

func TestCloseDeliversFromLibraryMemory(t *testing.T) {
	const size = 1 << 20
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == 1 {
			st, err := rt.Recv(t.Context(), 0, 0, nil, lci.Grow())
			require.NoError(t, err)
			require.True(t, bytes.Equal(pattern(1, size), st.Data))
			return
		}
		region, err := rt.Alloc(size)
		require.NoError(t, err)
		copy(region.Bytes(), pattern(1, size))
		accepted(t)(rt.PostSend(1, 0, region.Bytes(), nil))
		require.NoError(t, rt.Close())
	})
}
