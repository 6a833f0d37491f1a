// Halo spreads heat over a grid that is cut into strips, whose ranks exchange
// their outer rows by notified puts. It runs with the strips given to the ranks
// in block, cyclic and shuffled order, which changes the time but no bit of the
// answer.
//
//	lcirun -n 4 halo -size 1024 -steps 200
package main

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/golci/golci/lci"
)

func main() {
	n := flag.Int("size", 1024, "the grid's rows and columns")
	steps := flag.Int("steps", 200, "the number of steps")
	perHost := flag.Int("per-host", 2, "the consecutive ranks that share a host, for the cyclic order")
	if flag.Parse(); min(*n, *steps, *perHost) < 1 {
		log.Fatal("-size, -steps and -per-host must be positive")
	}
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, o := range orders(rt.Size(), *perHost) {
		grid, took, err := solve(ctx, rt, o.ranks, *n, *steps)
		if err != nil {
			log.Fatal(err)
		}
		if rt.Rank() == 0 {
			fmt.Printf("%-8s checksum %08x, %d steps in %v\n", o.name, crc32.ChecksumIEEE(lci.Bytes(grid)), *steps, took)
		}
	}
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
}

// An order lists the rank of each strip, from the top.
type order struct {
	name  string
	ranks []int
}

func orders(size, perHost int) []order {
	block := make([]int, size)
	for i := range block {
		block[i] = i
	}
	cyclic := slices.Clone(block) // the first rank of each host, then the second
	slices.SortStableFunc(cyclic, func(a, b int) int { return a%perHost - b%perHost })
	shuffled := rand.New(rand.NewPCG(1, 2)).Perm(size) // the same on all ranks
	return []order{{"block", block}, {"cyclic", cyclic}, {"shuffled", shuffled}}
}

// initial is the temperature of a cell at the start.
func initial(i, j int) float64 { return float64((i*i + 31*j) % 101) }

// solve returns the grid after some steps, and the time that they took.
func solve(ctx context.Context, rt *lci.Runtime, order []int, n, steps int) ([]float64, time.Duration, error) {
	if n < rt.Size() {
		return nil, 0, fmt.Errorf("%d rows are too few for %d ranks", n, rt.Size())
	}
	team, err := rt.Reorder(ctx, order)
	if err != nil {
		return nil, 0, err
	}
	defer team.Close()
	s, err := newStrip(ctx, rt, team, n)
	if err != nil {
		return nil, 0, err
	}
	start := time.Now()
	for step := range steps {
		if err := s.step(ctx, step%2); err != nil {
			return nil, 0, err
		}
	}
	took := time.Since(start)
	grid, err := s.gather(ctx, steps%2)
	if err != nil {
		return nil, 0, err
	}
	return grid, took, s.region.Deregister(ctx)
}
