package main

import (
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/lci"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func serial(n, steps int) []float64 {
	grid := make([]float64, n*n)
	for k := range grid {
		grid[k] = initial(k/n, k%n)
	}
	for range steps {
		old := slices.Clone(grid)
		at := func(i, j int) float64 { return old[(i+n)%n*n+(j+n)%n] }
		for k := range grid {
			i, j := k/n, k%n
			grid[k] = (at(i-1, j) + at(i+1, j) + at(i, j-1) + at(i, j+1)) / 4
		}
	}
	return grid
}

func TestOrdersDiffer(t *testing.T) {
	o := orders(5, 2)
	require.Equal(t, []int{0, 1, 2, 3, 4}, o[0].ranks)
	require.Equal(t, []int{0, 2, 4, 1, 3}, o[1].ranks)
	require.NotContains(t, [][]int{o[0].ranks, o[1].ranks}, o[2].ranks)
}

func TestEveryOrderAgreesWithSerial(t *testing.T) {
	for _, size := range []int{1, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			exampletest.Run(t, size, func(t testing.TB, rt *lci.Runtime) {
				for _, c := range []struct{ n, steps int }{{size, 4}, {63, 51}} {
					want := serial(c.n, c.steps)
					for _, o := range orders(size, 2) {
						got, _, err := solve(t.Context(), rt, o.ranks, c.n, c.steps)
						require.NoError(t, err)
						require.True(t, slices.Equal(want, got), "%s order, %+v", o.name, c)
					}
				}
			})
		})
	}
}

func TestProgram(t *testing.T) {
	line := fmt.Sprintf(` +checksum %08x, 5 steps in \S+s\n`, crc32.ChecksumIEEE(lci.Bytes(serial(600, 5))))
	exampletest.OnEachServer(t, func(t *testing.T) {
		out, err := exampletest.Launch(t, 2, "-size=600", "-steps=5")
		require.NoError(t, err)
		require.Regexp(t, "^block"+line+"cyclic"+line+"shuffled"+line+"$", out)
	})
}
