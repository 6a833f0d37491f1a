//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBetween(t *testing.T) {
	for floors, want := range map[[2]float64]distance{
		{50, 68}: near, {240, 280}: far, {50, 250}: changed, {250, 50}: changed,
		{110, 130}: changed, {250, 500}: changed,
	} {
		assert.Equal(t, want, between(floors[0], floors[1], 120), floors)
	}
}

func TestVerdicts(t *testing.T) {
	rows := mustSelect(t, `^shm/pingpong/8$`)
	at := func(floor float64, contender, version string, ns float64) sample {
		return sample{Contender: contender, task: pingpong, Size: 8, Version: version, Ns: ns, Before: floor, After: floor}
	}
	ours, peer := at(250, "lci-shm", "a", 1000), at(250, "ucx-shm", "", 1100)
	for want, samples := range map[string][]sample{
		"| 1,000 | ucx-shm | 1,100 | 1.10 | 1.1 | met |":    {ours, peer},
		"| 1,001 | ucx-shm | 1,100 | 1.09 | 1.1 | SHORT |":  {at(250, "lci-shm", "a", 1001), peer},
		"| 1,000 | ucx-shm | 1,100 | 1.10 | 1.1 | unsure |": {ours, peer, at(50, "mpich-shm", "", 200)},
		"| 200 | ucx-shm | 200 | 1.00 | 1 | met |":          {at(50, "lci-shm", "a", 200), at(50, "ucx-shm", "", 200)},
		"No ratio at either distance: shm/pingpong/8.":      {ours, at(50, "ucx-shm", "", 200)},
		// Only the latest build counts, and its median.
		"| 550 | ucx-shm | 1,100 | 2.00 |": {ours, peer, at(250, "lci-shm", "b", 9000), at(250, "lci-shm", "b", 550), at(250, "lci-shm", "b", 1)},
	} {
		assert.Contains(t, text(t, rows, samples), want)
	}
}

func TestRowNamesAreDistinct(t *testing.T) {
	rows, err := selectRows("", true)
	require.NoError(t, err)
	targets := map[string]float64{}
	for _, r := range rows {
		assert.NotContains(t, targets, r.name())
		targets[r.name()] = r.target
	}
	assert.Equal(t, 3.0, targets["shm/stream/op=putb/exclusive/8"])
	assert.Equal(t, 10.0, targets["tcp/stream/8"], "-wide keeps the targets")

	_, err = selectRows("nothing", true)
	assert.ErrorContains(t, err, `no row matches "nothing"`)
}

func TestPlots(t *testing.T) {
	rows, dir := mustSelect(t, `^shm/(pingpong|stream)/\w+$`), t.TempDir()
	_, samples := measure(t, newMachine(250), rows, 1, nil)
	require.NoError(t, newReport(rows, samples, 120).drawPlots(dir, "svg"))
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(dir, "shm-bandwidth-far.svg"), filepath.Join(dir, "shm-latency-far.svg")}, files)
	svg, err := os.ReadFile(files[0])
	require.NoError(t, err)
	for _, label := range []string{"golci", "Open MPI", "4 MiB", "GB/s"} {
		assert.Contains(t, string(svg), label)
	}
}

func TestGarbledResultsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results")
	require.NoError(t, os.WriteFile(path, []byte("{}\n{\"ns\":"), 0o666))
	_, err := loadSamples(path)
	assert.ErrorContains(t, err, "results:2: not a sample")
}
