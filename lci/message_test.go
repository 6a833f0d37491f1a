package lci_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

func TestSendsOfEverySizeKeepTheirOrder(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		for dst := range 2 { // to the other, and to itself
			for i, n := range thresholdSizes() {
				accepted(t)(rt.PostSend(dst, 5, pattern(i+100*rt.Rank(), n), nil, lci.Queued()))
			}
		}
		for src := range 2 {
			for i, n := range thresholdSizes() {
				st, err := rt.Recv(t.Context(), src, 5, make([]byte, n+1))
				require.NoError(t, err)
				require.Equal(t, []any{cq.Recv, src, uint64(5), n}, []any{st.Kind, st.Rank, st.Tag, st.Len})
				require.True(t, bytes.Equal(pattern(i+100*src, n), st.Data), "%d bytes", n)
			}
		}
		require.NoError(t, rt.Flush(t.Context()))
	})
}

func TestProbeGrowAndTruncate(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx := t.Context()
		for _, n := range []int{100, 200_000} {
			want := pattern(n, n)
			if rt.Rank() == 0 {
				require.NoError(t, rt.Send(ctx, 1, 1<<63, want))
				require.NoError(t, rt.Send(ctx, 1, 2, want))
				continue
			}
			st, err := rt.Probe(ctx, lci.AnyRank, lci.AnyTag)
			require.NoError(t, err)
			require.Equal(t, []any{0, uint64(1 << 63), n}, []any{st.Rank, st.Tag, st.Len})
			_, found, err := rt.TryProbe(0, 1<<63)
			require.NoError(t, err)
			require.True(t, found)

			st, err = rt.Recv(ctx, lci.AnyRank, lci.AnyTag, nil, lci.Grow(), lci.WithValue("mine"))
			require.NoError(t, err)
			require.Equal(t, "mine", st.Value)
			require.True(t, bytes.Equal(want, st.Data))

			buf := make([]byte, n)
			st, err = rt.Recv(ctx, 0, 2, buf[:n/2])
			require.ErrorIs(t, err, lci.ErrTruncated)
			require.Equal(t, n, st.Len)
			require.True(t, bytes.Equal(append(want[:n/2], make([]byte, n/2)...), buf))
		}
	})
}

func TestCancellationLosesNothing(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		short, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		q := cq.New()
		if rt.Rank() == 0 {
			require.ErrorIs(t, rt.Send(short, 1, 1, pattern(1, 1<<20)), context.DeadlineExceeded)
		} else {
			_, err := rt.Recv(short, 0, 2, nil)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			req, err := rt.PostRecv(0, 2, nil, q)
			require.NoError(t, err)
			require.True(t, req.Cancel())
			require.False(t, req.Cancel())
			st, _ := q.Pop()
			require.ErrorIs(t, st.Err, context.Canceled)
		}
		require.NoError(t, rt.Barrier(t.Context()))
		for tag := range uint64(2) {
			if rt.Rank() == 0 {
				require.NoError(t, rt.Send(t.Context(), 1, tag+1, []byte("later")))
			} else {
				st, err := rt.Recv(t.Context(), 0, tag+1, nil, lci.Grow())
				require.NoError(t, err)
				require.Equal(t, "later", string(st.Data))
			}
		}
		require.Zero(t, q.Len())
	})
}

func TestBatchAndAlwaysSignal(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		other, all := 1-rt.Rank(), cq.NewSync(4)
		posts := []lci.BatchOp{
			{Kind: cq.Recv, Rank: other, Tag: 1, Data: make([]byte, 8), Completion: all, Value: 0},
			{Kind: cq.Recv, Rank: other, Tag: 1, Data: make([]byte, 1<<17), Completion: all, Value: 1},
			{Kind: cq.Send, Rank: other, Tag: 1, Data: pattern(1, 8), Completion: all, Value: 2},
			{Kind: cq.Send, Rank: other, Tag: 1, Data: pattern(2, 1<<17), Completion: all, Value: 3},
			{Kind: cq.Send, Rank: 2},
		}
		n, err := rt.PostBatch(posts, lci.Queued(), lci.AlwaysSignal())
		require.ErrorIs(t, err, lci.ErrInvalid)
		require.Equal(t, 4, n)
		statuses, err := all.Wait(t.Context(), nil)
		require.NoError(t, err)
		for _, st := range statuses {
			post := posts[st.Value.(int)]
			require.Equal(t, []any{post.Kind, lci.Posted}, []any{st.Kind, post.Result})
			require.True(t, bytes.Equal(posts[2+st.Value.(int)%2].Data, st.Data))
		}
	})
}

func TestMisuseIsAnError(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		ctx, q := t.Context(), cq.New()
		require.ErrorContains(t, rt.Send(ctx, 1, 0, nil), "no rank 1")
		require.ErrorIs(t, rt.Send(ctx, lci.AnyRank, 0, nil), lci.ErrInvalid)
		require.ErrorContains(t, rt.Send(ctx, 0, lci.AnyTag, nil), "AnyTag")
		_, err := rt.PostRecv(-2, 0, nil, q)
		require.ErrorIs(t, err, lci.ErrInvalid)
		_, err = rt.PostRecv(0, 0, nil, nil)
		require.ErrorIs(t, err, lci.ErrInvalid)
		_, err = rt.PostRecv(0, 0, nil, (*cq.Queue)(nil))
		require.ErrorIs(t, err, lci.ErrInvalid)
		_, err = rt.PostSend(0, 0, nil, q, lci.Grow())
		require.ErrorContains(t, err, "Grow")
		_, err = rt.Packet(1<<16 + 1)
		require.ErrorContains(t, err, "65536")

		packet, err := rt.Packet(8)
		require.NoError(t, err)
		must(t)(rt.PutB(0, 0, packet, nil))
		_, err = rt.PutB(0, 0, packet, nil)
		require.ErrorIs(t, err, lci.ErrInvalid)

		dev, err := rt.NewDevice()
		require.NoError(t, err)
		_, err = dev.PostRecv(0, 0, nil, q)
		require.NoError(t, err)
		require.NoError(t, dev.Close())
		st, _ := q.Pop()
		require.ErrorIs(t, st.Err, lci.ErrClosed)
		require.ErrorIs(t, dev.Close(), lci.ErrClosed)
		require.ErrorIs(t, dev.Send(ctx, 0, 0, nil), lci.ErrClosed)
		_, err = dev.Recv(ctx, 0, 0, nil)
		require.ErrorIs(t, err, lci.ErrClosed)
		require.Error(t, rt.Device(0).Close())
	})
}

func TestMessagesWaitForTheirDevice(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx := t.Context()
		if rt.Rank() == 1 {
			require.NoError(t, rt.Barrier(ctx))
		}
		dev, err := rt.NewExclusiveDevice()
		require.NoError(t, err)
		if rt.Rank() == 0 {
			accepted(t)(dev.PostSend(1, 1, []byte("on one"), nil))
			require.NoError(t, rt.Send(ctx, 1, 1, []byte("on zero")))
			require.NoError(t, rt.Barrier(ctx))
			require.NoError(t, dev.Flush(ctx))
			return
		}
		for team, want := range map[*lci.Team]string{dev.Team: "on one", rt.Team: "on zero"} {
			st, err := team.Recv(ctx, 0, 1, nil, lci.Grow())
			require.NoError(t, err)
			require.Equal(t, want, string(st.Data))
		}
	})
}

func TestTypedSlices(t *testing.T) {
	type point struct {
		X, Y float64
		ID   [2]int32
	}
	points := []point{{1, 2, [2]int32{3, 4}}, {X: 5}}
	raw := lci.Bytes(points)
	require.Len(t, raw, 48)
	back, err := lci.Slice[point](raw)
	require.NoError(t, err)
	require.Equal(t, points, back)
	_, err = lci.Slice[point](raw[:47])
	require.ErrorIs(t, err, lci.ErrInvalid)
	_, err = lci.Slice[float64](raw[1:9])
	require.ErrorIs(t, err, lci.ErrInvalid)
	require.Panics(t, func() { lci.Bytes([]struct{ Name string }{}) })
}
