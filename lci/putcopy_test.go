package lci_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/pool"
)

// The budget is far less than what is sent before a queue takes any of it.
func TestPutCopyFreesItsSourceAndItsPackets(t *testing.T) {
	sizes := []int{0, 1, 1000, 20_000, pool.MaxSize}
	onEachNetwork(t, 2, lci.Config{Budget: 64 << 10}, func(t testing.TB, rt *lci.Runtime) {
		ctx, peer, count := t.Context(), 1-rt.Rank(), 100
		for i := range count {
			data := pattern(i, sizes[i%len(sizes)])
			if result, err := rt.PutCopy(peer, 0, data); result == lci.Retry || err != nil {
				require.NoError(t, err)
				accepted(t)(rt.PutCopy(peer, 0, data, lci.Queued()))
			}
			clear(data)
		}
		var inbox cq.Queue
		rt.HandleQueue(0, &inbox)
		for i := range count {
			st, err := inbox.Wait(ctx)
			require.NoError(t, err)
			require.Equal(t, cq.IncomingB, st.Kind)
			require.True(t, bytes.Equal(pattern(i, sizes[i%len(sizes)]), st.Data), "message %d", i)
			require.NoError(t, st.Packet.Release())
		}
		require.NoError(t, rt.Flush(ctx))

		_, err := rt.PutCopy(peer, 0, make([]byte, pool.MaxSize+1))
		require.ErrorIs(t, err, lci.ErrInvalid)
		_, err = rt.PutCopy(2, 0, nil)
		require.ErrorIs(t, err, lci.ErrInvalid)
		_, err = rt.PutCopy(peer, 0, nil, lci.AlwaysSignal())
		require.ErrorIs(t, err, lci.ErrInvalid)
		require.NoError(t, rt.Barrier(ctx))
		require.Zero(t, rt.Stats()[0].Packets)
	})
}
