package lci_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

func worldRanks(team *lci.Team) (ranks []int) {
	for rank := range team.Size() {
		ranks = append(ranks, team.WorldRank(rank))
	}
	return ranks
}

// The lowest ranks, which lead, die one after another during Shrink.
func TestShrinkAgreesDespiteFurtherDeaths(t *testing.T) {
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 9))
		n := 4 + rng.IntN(6)
		victims := []int{rng.IntN(n), 0, 1}
		network := collNetwork(rng, n)
		network.Faults = sim.Faults{Refuse: 0.3, Partial: 0.3, Delay: 0.3}
		// Each victim dies once so many ranks have their team, or after a while.
		after, delay := rng.IntN(3), time.Duration(rng.IntN(1500))*time.Microsecond
		var decided atomic.Int32
		teams := make([][]int, n)
		job := sim.New(n, network)
		runKillable(t, n, job.Network, func(t testing.TB, rt *lci.Runtime) {
			if rt.Rank() == victims[0] {
				job.Kill(victims[0])
				if after == 0 {
					time.Sleep(delay)
					job.Kill(victims[1])
					time.Sleep(delay / 4)
					job.Kill(victims[2])
				}
				return
			}
			team, err := rt.Shrink(t.Context())
			if count := int(decided.Add(1)); after > 0 && count >= after && count < after+2 {
				job.Kill(victims[1+count-after])
			}
			if !slices.Contains(victims, rt.Rank()) {
				require.NoError(t, err, "seed %d", seed)
				teams[rt.Rank()] = worldRanks(team)
			}
		})
		agreed := slices.MaxFunc(teams, slices.Compare)
		require.NotContains(t, agreed, victims[0], "seed %d", seed)
		for rank, team := range teams {
			if !slices.Contains(victims, rank) {
				require.Equal(t, agreed, team, "seed %d", seed)
				require.Contains(t, team, rank, "seed %d", seed)
			}
		}
	}
}

// A mutedNetwork loses every frame for one peer, as a rank's death loses the
// last that it sent.
type mutedNetwork struct {
	server.Network
	peer int
}

func (n mutedNetwork) Open(device int, owner server.Owner) (server.Port, error) {
	return n.Network.Open(device, mutedOwner{owner, n.peer})
}

type mutedOwner struct {
	server.Owner
	peer int
}

func (o mutedOwner) Linked(peer, index int, conn server.Conn, greeting []byte) {
	if peer == o.peer {
		conn = mutedConn{conn}
	}
	o.Owner.Linked(peer, index, conn, greeting)
}

type mutedConn struct{ server.Conn }

func (mutedConn) Send(uint32, uint64, []byte) bool { return true }

// The leader dies when all ranks but one have returned with its decision. That
// one must get the same, whether it leads next or not.
func TestShrinkKeepsDecisionOfDeadLeader(t *testing.T) {
	const n = 4
	for missed := 1; missed < n; missed++ {
		job := sim.New(n, sim.Config{})
		network := func(rank int) server.Network {
			if rank == 0 {
				return mutedNetwork{job.Network(rank), missed}
			}
			return job.Network(rank)
		}
		var returned atomic.Int32
		runKillable(t, n, network, func(t testing.TB, rt *lci.Runtime) {
			team, err := rt.Shrink(t.Context())
			if returned.Add(1) == n-1 {
				job.Kill(0)
			}
			require.NoError(t, err)
			require.Equal(t, []int{0, 1, 2, 3}, worldRanks(team))
			if rt.Rank() != 0 {
				members, err := shrinkUntilWhole(t.Context(), team)
				require.NoError(t, err)
				require.Equal(t, []int{1, 2, 3}, members)
			}
		})
	}
}

func TestShrinkLeavesOutLeaderThatGivesUp(t *testing.T) {
	runKillable(t, 3, sim.New(3, sim.Config{}).Network, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == 0 {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_, err := rt.Shrink(ended)
			require.ErrorIs(t, err, context.Canceled)
			return
		}
		team, err := rt.Shrink(t.Context())
		require.NoError(t, err)
		requireMembers(t, rt, team, 1, 2)
	})
}
