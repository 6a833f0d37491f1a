package lci_test

import (
	"encoding/json"
	"expvar"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

func TestCountersAndDumpDescribeWhatWaits(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx, other := t.Context(), 1-rt.Rank()
		dev, err := rt.NewDevice() // barriers stay off its counters
		require.NoError(t, err)
		accepted(t)(dev.PostSend(other, 1, make([]byte, 10), nil))
		accepted(t)(dev.PutMD(other, 2, make([]byte, 20), nil))
		accepted(t)(dev.PostSend(other, 3, make([]byte, 1<<20), nil))
		_, err = dev.PostRecv(lci.AnyRank, 4, nil, cq.New())
		require.NoError(t, err)
		require.NoError(t, dev.ProgressUntil(ctx, func() bool { s := dev.Stats(); return s.Unmatched == 3 && s.Backlog == 0 }))

		var dump strings.Builder
		require.NoError(t, rt.Dump(&dump))
		for _, line := range []string{
			"receive from any rank with tag 4: waits for a message",
			"with tag 3: waits for a matching receive",
			"with tag 1: waits for a receive",
			"with tag 2: waits for a handler or queue for its tag",
		} {
			require.Contains(t, dump.String(), line)
		}
		require.NoError(t, rt.Barrier(ctx))

		q := cq.New()
		dev.HandleQueue(2, q)
		_, err = q.Wait(ctx)
		require.NoError(t, err)
		for range 2 {
			_, err = dev.Recv(ctx, other, lci.AnyTag, nil, lci.Grow())
			require.NoError(t, err)
		}
		require.NoError(t, dev.Flush(ctx))

		var published expvar.Var = rt.Var()
		var all []lci.DeviceStats
		require.NoError(t, json.Unmarshal([]byte(published.String()), &all))
		want := lci.Counters{Sent: 3, SentBytes: 30 + 1<<20, Received: 3, ReceivedBytes: 30 + 1<<20}
		require.Equal(t, want, all[1].Counters)
		require.Equal(t, []lci.PeerStats{{Rank: other, Server: all[1].Peers[0].Server, Counters: want}}, all[1].Peers)
		require.Equal(t, map[string]lci.Counters{all[1].Peers[0].Server: want}, all[1].Servers)
		require.NoError(t, rt.Barrier(ctx))
	})
}
