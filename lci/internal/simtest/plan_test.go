package simtest

import (
	"math/rand/v2"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

// A plan is what a seed decides before the job starts.
type plan struct {
	seed    uint64
	size    int
	actions int // of each rank
	devices int
	budget  int
	// exclusive gives each rank's second device a single owner.
	exclusive bool
	// allocator gives each rank one, which makes every PutMD ask first.
	allocator bool
	// lockstep has one goroutine drive all ranks.
	lockstep bool
	// laggard is a rank that gets few turns in lockstep, if there is such a rank.
	laggard int
	manual  bool
	// servers names a real back end, and is empty for the simulated network.
	servers string
	network sim.Config
	// scale is near the sizes at which the protocol changes its ways.
	scale int
	// weights holds how often each of the actions is chosen. Some are zero, so
	// that the others reach states which a mixture of all would not.
	weights []int
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newPlan(seed uint64) plan {
	rng := rand.New(rand.NewPCG(seed, 0))
	flip := func() bool { return rng.IntN(2) == 0 }
	p := plan{seed: seed, size: 2 + rng.IntN(3), actions: 10 + rng.IntN(70), devices: pick(rng, 1, 1, 2),
		budget: pick(rng, smallestBudget, smallestBudget, 1<<20), exclusive: flip(), manual: flip(), allocator: flip(),
		scale: pick(rng, 1<<10, 2<<10, 4<<10)}
	p.laggard = rng.IntN(2 * p.size)
	link := func() sim.Link {
		return sim.Link{Bulk: pick(rng, server.NoBulk, server.RMA, server.RMA, server.Tokens),
			MaxFrame: p.scale, Eager: pick(rng, 64, p.scale/2, p.scale), MaxTransfer: pick(rng, 0, 3000), MinRMA: pick(rng, 0, 500),
			InPieces: pick(rng, 0, 2*p.scale, 8*p.scale), Mapper: flip(), Gather: flip(), Durable: flip(), OwnsSocket: flip(),
			QueueBytes: pick(rng, 1, 4<<10, 64<<10), QueueTransfers: pick(rng, 1, 4, 64)}
	}
	odds := func() float64 { return pick(rng, 0, 0.05, 0.4) }
	p.network = sim.Config{Seed: seed, Local: link(), Remote: link(), Faults: sim.Faults{Refuse: odds(), Partial: odds(),
		Delay: odds(), MaxDelay: pick(rng, 2, 12), FailRegister: odds(), NoKey: odds(), NoMap: odds()}}
	if flip() {
		p.network.Host = func(rank int) int { return rank % 2 }
	}
	// A failed token transfer ends its connection, which the model knows only
	// as the death of a rank.
	if p.network.Local.Bulk != server.Tokens && p.network.Remote.Bulk != server.Tokens {
		p.network.Faults.FailTransfer = odds()
	}
	for _, a := range actions {
		p.weights = append(p.weights, a.weight*pick(rng, 0, 1, 1, 3))
	}
	p.weights[0]++
	return p
}

// onServers returns p for a real back end, whose thresholds are higher.
func (p plan) onServers(servers string) plan {
	p.servers, p.scale, p.actions = servers, 16*p.scale, 3*p.actions
	// The race detector does not see the order that a real network gives, so
	// each rank's memory has to stay on one goroutine.
	p.manual = p.manual || raceDetector
	return p
}
