package coll

import (
	"math/bits"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever the placement, only one rank of each host talks to other hosts, and
// rounds grow with the logarithm of the team's size.
func TestSpineIsLogarithmicAndAwareOfHosts(t *testing.T) {
	const n = 300
	for name, place := range map[string]func(int) int{
		"one host": func(int) int { return 0 },
		"blocks":   func(rank int) int { return rank / 40 },
		"cyclic":   func(rank int) int { return rank % 7 },
		"apart":    func(rank int) int { return rank },
	} {
		hosts := make([]uint32, n)
		for rank := range hosts {
			hosts[rank] = uint32(place(rank))
		}
		speaker := map[uint32]int{}
		for rank := range n {
			l := newLayout(rank, hosts)
			require.Equal(t, name == "cyclic", l.byHost.order != nil, name)
			require.LessOrEqual(t, len(l.spine), bits.Len(n)+1, name)
			for _, peer := range l.neighbours(nil) {
				if hosts[peer] != hosts[rank] {
					if other, ok := speaker[hosts[rank]]; ok {
						require.Equal(t, other, rank, name)
					}
					speaker[hosts[rank]] = rank
				}
			}
		}
	}
}
