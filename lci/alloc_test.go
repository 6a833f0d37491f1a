//go:build !race

package lci_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

func TestMessagesDoNotAllocate(t *testing.T) {
	lcitest.Options{Mode: lcitest.Processes}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
		ctx, other := t.Context(), 1-rt.Rank()
		out, in := make([]byte, 1<<18), make([]byte, 1<<18)
		var inbox cq.Queue
		var received cq.Counter
		rt.HandleQueue(0, &inbox)
		round := func() {
			for _, n := range [...]int{8, 4 << 10, len(out)} {
				next := received.Count() + 1
				_, err := rt.PostRecv(other, 0, in, &received)
				require.NoError(t, errors.Join(err, rt.Send(ctx, other, 0, out[:n]), received.Wait(ctx, next)))
			}
			require.NoError(t, rt.Send(ctx, other, 1, out[:8]))
			_, err := rt.Recv(ctx, other, 1, in)
			require.NoError(t, err)

			packet, _ := rt.Packet(8)
			_, err = rt.PutB(other, 0, packet, nil, lci.Blocking(ctx))
			require.NoError(t, err)
			st, err := inbox.Wait(ctx)
			require.NoError(t, errors.Join(err, st.Packet.Release()))
		}
		for range 20 {
			round()
		}
		require.Zero(t, testing.AllocsPerRun(200, round))
	})
}
