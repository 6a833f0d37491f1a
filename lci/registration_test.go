package lci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

func TestARegionIsRegisteredOnce(t *testing.T) {
	const size = 256 << 10
	for name, bulk := range map[string]server.Bulk{"rma": server.RMA, "tokens": server.Tokens} {
		t.Run(name, func(t *testing.T) {
			job := sim.New(2, sim.Config{Local: sim.Link{Bulk: bulk}})
			o := lcitest.Options{Mode: lcitest.OneProcess, Config: func(rank int) lci.Config {
				return lci.Config{Network: job.Network(rank)}
			}}
			o.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
				wait := lci.Blocking(t.Context())
				eachMemory(t, rt, 2*size, func(r *lci.Region, h lci.Handle) {
					for i := range 5 {
						buf := r.Bytes()[i:][:size]
						if rt.Rank() == 0 {
							must(t)(rt.Put(h, i, buf, nil, wait))
							must(t)(rt.Get(h, i, buf, nil, wait))
							require.NoError(t, rt.Send(t.Context(), 1, 0, buf))
						} else {
							_, err := rt.Recv(t.Context(), 0, 0, buf)
							require.NoError(t, err)
						}
						require.NoError(t, rt.Barrier(t.Context()))
					}
				})
			})
			require.Equal(t, 4, job.Usage().Registrations, "two regions on each of two ranks")
		})
	}
}
