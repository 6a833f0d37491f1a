package sim_test

import (
	"testing"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/servertest"
	"github.com/golci/golci/server/sim"
)

func TestConformance(t *testing.T) {
	// These faults stay within the contract's promises.
	rough := sim.Faults{Refuse: 0.2, Partial: 0.3, Delay: 0.3}
	for name, cfg := range map[string]sim.Config{
		"zero":   {},
		"mapper": {Local: sim.Link{Bulk: server.RMA, Mapper: true, Durable: true}, Faults: rough},
		"tokens": {Local: sim.Link{Bulk: server.Tokens, Gather: true, OwnsSocket: true}, Faults: rough},
		"tiny":   {Local: sim.Link{Bulk: server.RMA, MaxFrame: server.MinFrame, Eager: 1, MaxTransfer: 999, QueueBytes: 1, QueueTransfers: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, servertest.Config{Slow: 4, Networks: func(size int) (networks []server.Network) {
				job := sim.New(size, cfg)
				for rank := range size {
					networks = append(networks, job.Network(rank))
				}
				return networks
			}})
		})
	}
}
