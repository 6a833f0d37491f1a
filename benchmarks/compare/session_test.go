//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard)
	os.Exit(m.Run())
}

// A machine is a runner whose times are a multiple of its floor.
type machine struct {
	// floors is what successive calls return. The last one stays.
	floors   []float64
	factors  map[string]float64
	broken   string
	launches map[string][][]int
}

func newMachine(floors ...float64) *machine {
	factors := map[string]float64{"lci-shm": 1, "ucx-shm": 1.2, "openmpi-shm": 1.5, "mpich-shm": 10}
	return &machine{floors: append([]float64{0}, floors...), factors: factors, launches: map[string][][]int{}}
}

func (m *machine) floor(context.Context) (float64, error) {
	if len(m.floors) > 1 {
		m.floors = m.floors[1:]
	}
	return m.floors[0], nil
}

func (m *machine) launch(_ context.Context, j job, sizes []int) (samples []sample, err error) {
	m.launches[j.Contender] = append(m.launches[j.Contender], sizes)
	if j.Contender == m.broken {
		return nil, errors.New("no end after 15s")
	}
	for _, size := range sizes {
		samples = append(samples, sample{job: j, Size: size, Ns: m.factors[j.Contender] * m.floors[0]})
	}
	return samples, nil
}

func mustSelect(t *testing.T, pattern string) []row {
	rows, err := selectRows(pattern, false)
	require.NoError(t, err)
	return rows
}

// measure returns a finished session, and the samples of its results file.
func measure(t *testing.T, m *machine, rows []row, passes int, earlier []sample) (*session, []sample) {
	path := filepath.Join(t.TempDir(), "new", "results.jsonl")
	file, err := appendTo(path)
	require.NoError(t, err)
	defer file.Close()
	s := &session{runner: m, near: 120, results: file}
	s.reuse(earlier)
	require.NoError(t, s.run(t.Context(), plan(rows, func(string) bool { return true }), passes))
	saved, err := loadSamples(path)
	require.NoError(t, err)
	return s, saved
}

func text(t *testing.T, rows []row, samples []sample) string {
	var b bytes.Buffer
	require.NoError(t, newReport(rows, samples, 120).write(&b, true))
	return b.String()
}

func TestRowsShareLaunches(t *testing.T) {
	m, rows := newMachine(250), mustSelect(t, `^shm/stream/(op=putb/)?(8|64)$`)
	s, saved := measure(t, m, rows, 3, nil)
	assert.Equal(t, s.samples, saved)
	assert.Len(t, m.launches["lci-shm"], 2*3)
	assert.Equal(t, [][]int{{8, 64}, {8, 64}, {8, 64}}, m.launches["ucx-shm"])
	assert.Len(t, m.launches["openmpi-shm"], 3)
	assert.Len(t, m.launches["mpich-shm"], 1, "it is hopeless")
	assert.Contains(t, text(t, rows, saved), "| `shm/stream/op=putb/64` | 250 | ucx-shm | 300 | 1.20 | 1.5 | SHORT |")
}

func TestChangeOfDistanceDropsAndRepeats(t *testing.T) {
	m, rows := newMachine(50, 250), mustSelect(t, `^shm/pingpong/(8|64)$`)
	_, saved := measure(t, m, rows, 1, nil)
	assert.Equal(t, [][]int{{8, 64}, {8}, {64}}, m.launches["lci-shm"])
	out := text(t, rows, saved)
	assert.Contains(t, out, "| `shm/pingpong/8` | 250 | ucx-shm | 300 | 1.20 | 1.1 | met |")
	assert.Contains(t, out, "distance changed: 2.")
	assert.NotContains(t, out, "CPUs near")
}

func TestEnoughIsByDistance(t *testing.T) {
	floors := append(slices.Repeat([]float64{250}, 30), 50)
	m := newMachine(floors...)
	s := &session{runner: m, near: 120, results: io.Discard, enough: 2}
	require.NoError(t, s.run(t.Context(), plan(mustSelect(t, `^shm/pingpong/8$`), func(string) bool { return true }), 40))
	assert.Len(t, m.launches["lci-shm"], 2*2)
}

func TestReuseIsByDistance(t *testing.T) {
	rows := mustSelect(t, `^shm/pingpong/8$`)
	_, earlier := measure(t, newMachine(250), rows, 1, nil)
	for floor, contenders := range map[float64]int{240: 1, 50: 4} {
		m := newMachine(floor)
		s, _ := measure(t, m, rows, 1, append([]sample(nil), earlier...))
		assert.Len(t, m.launches, contenders)
		assert.Contains(t, text(t, rows, s.samples), "| met |")
	}
}

func TestFailureIsReportedOnce(t *testing.T) {
	rows := mustSelect(t, `^shm/pingpong/8$`)
	for _, broken := range []string{"ucx-shm", "lci-shm"} {
		m := newMachine(250)
		m.broken = broken
		s, saved := measure(t, m, rows, 3, nil)
		assert.Len(t, m.launches[broken], 1)
		assert.Contains(t, text(t, rows, saved), broken+" failed at shm/pingpong/8: no end after 15s")
		assert.Equal(t, isOurs(broken), s.ourFailures() != nil)
	}
}
