package lci_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server/sim"
)

// requireMembers checks a team's world ranks, both as it lists them and as a
// collective finds them.
func requireMembers(t testing.TB, rt *lci.Runtime, team *lci.Team, want ...int) {
	found := make([]int, team.Size())
	require.NoError(t, team.Do(t.Context(), lci.Allgather(found, []int{rt.Rank()})))
	require.Equal(t, want, found)
	for rank, world := range want {
		require.Equal(t, world, team.WorldRank(rank))
	}
	require.Equal(t, rt.Rank(), want[team.Rank()])
}

func TestMakingTeams(t *testing.T) {
	network := sim.Config{Host: func(rank int) int { return rank % 3 }}
	trials := collTrials(rand.New(rand.NewPCG(1, 10)), 7)
	lcitest.Options{Sim: network}.Run(t, 7, func(t testing.TB, rt *lci.Runtime) {
		ctx, me := t.Context(), rt.Rank()
		half, err := rt.Split(ctx, []int{5, 0, 5, 0, 5, -1, 5}[me], -me/4)
		require.NoError(t, err)
		if me == 5 {
			require.Nil(t, half)
		} else {
			want := [][]int{{4, 6, 0, 2}, {1, 3}}[me%2]
			requireMembers(t, rt, half, want...)
			dup, err := half.Dup(ctx)
			require.NoError(t, err)
			require.NoError(t, half.Close())
			require.ErrorIs(t, half.Barrier(ctx), lci.ErrClosed)
			requireMembers(t, rt, dup, want...)
		}

		local, err := rt.Local(ctx)
		require.NoError(t, err)
		requireMembers(t, rt, local, [][]int{{0, 3, 6}, {1, 4}, {2, 5}}[me%3]...)

		order := []int{3, 6, 0, 5, 1, 4, 2}
		for _, bad := range [][]int{nil, {0, 1, 2, 3, 4, 5, 5}, {1, 2, 3, 4, 5, 6, 7}} {
			want := lci.ErrInvalid
			if me != 2 {
				bad, want = order, lci.ErrMismatch
			}
			_, err = rt.Reorder(ctx, bad)
			require.ErrorIs(t, err, want)
		}
		_, err = rt.Reorder(ctx, [][]int{order, {0, 1, 2, 3, 4, 5, 6}}[me/6])
		require.ErrorIs(t, err, lci.ErrMismatch)
		shuffled, err := rt.Reorder(ctx, order)
		require.NoError(t, err)
		requireMembers(t, rt, shuffled, order...)
		dev, err := rt.NewDevice()
		require.NoError(t, err)
		runCollTrials(t, shuffled.On(dev), trials)
		require.ErrorIs(t, rt.Team.Close(), lci.ErrInvalid)
	})
}

func TestTeamsAreIsolated(t *testing.T) {
	lcitest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		ctx, me := t.Context(), rt.Rank()
		dup, err := rt.Dup(ctx)
		require.NoError(t, err)
		dev, err := rt.NewDevice()
		require.NoError(t, err)
		teams := []*lci.Team{rt.Team, dup, dev.Team}

		// Wildcard receives see no collective, and each team has its own order.
		var got, sums [3]int
		var ended cq.Counter
		for i := range teams {
			i = (i + me) % 3
			_, err := teams[i].PostRecv(lci.AnyRank, lci.AnyTag, lci.Bytes(got[i:i+1]), &ended)
			require.NoError(t, err)
			require.NoError(t, teams[i].PostCollective(lci.Allreduce(sums[i:i+1], []int{i + 1}, lci.Sum[int]()), &ended))
		}
		for i := 2; i >= 0; i-- {
			require.NoError(t, teams[i].Send(ctx, (me+1)%3, 2, lci.Bytes([]int{i + 1})))
		}
		require.NoError(t, ended.Wait(ctx, 6))
		require.Equal(t, [3]int{1, 2, 3}, got)
		require.Equal(t, [3]int{3, 6, 9}, sums)

		// A broken team leaves the others, and its own messages, working.
		_, err = dev.Shrink(ctx)
		require.NoError(t, err)
		require.ErrorIs(t, dev.Barrier(ctx), lci.ErrAbandoned)
		require.NoError(t, dev.Send(ctx, (me+1)%3, 9, nil))
		_, err = dev.Recv(ctx, (me+2)%3, 9, nil)
		require.NoError(t, err)
		require.NoError(t, rt.Barrier(ctx))
		require.NoError(t, dup.Barrier(ctx))
	})
}

func TestGraphOfCollectives(t *testing.T) {
	lcitest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		rt.SetManualProgress(true)
		v := []int{1}
		var g cq.Graph
		sum := func(c cq.Completion) error { return rt.PostCollective(lci.Allreduce(v, v, lci.Sum[int]()), c) }
		g.Op(sum, g.Func(func() error { v[0]++; return nil }, g.Op(sum)))
		for _, want := range []int{12, 111} {
			require.NoError(t, g.Start(nil))
			require.NoError(t, g.Wait(t.Context()))
			require.Equal(t, want, v[0])
		}
	})
}
