package main

import (
	"runtime"
	"slices"
	"time"

	"github.com/golci/golci/lci"
)

// The method is that of mpi_bench.c: warm up, double the rounds until they
// take a share of -time, and then take the median of several such samples.
const (
	warmUps = 3
	samples = 9
	// shares is -time over the least length of a sample. Doubling overshoots.
	shares = 15
	// quickSamples, of one round each, are all that -time 0 takes.
	quickSamples = 3
	// maxClocked bounds the rounds that are timed one by one.
	maxClocked = 1 << 20
)

// A measurement is in nanoseconds for one operation, as rank 0 saw it.
type measurement struct {
	NsPerOp float64 `json:"ns_per_op"`
	// The percentiles are of single rounds, each divided by its operations.
	P50 float64 `json:"p50_ns"`
	P99 float64 `json:"p99_ns"`
	Max float64 `json:"max_ns"`
	// AllocsPerOp counts the heap allocations of all ranks together.
	AllocsPerOp float64 `json:"allocs_per_op"`
	// Ops is the number of operations in each sample.
	Ops     int       `json:"ops"`
	Samples []float64 `json:"samples_ns"`
}

func (b *bench) measure(t trial) (m measurement, err error) {
	c := newCrew(t.lanes)
	defer c.stop()
	clock := &stopwatch{b: b, crew: c}
	rounds, count := 1, quickSamples
	if b.time > 0 {
		count = samples
		for range warmUps {
			clock.run(1)
		}
		rounds = max(rounds, t.minRounds)
		for clock.run(rounds) < b.time/shares && clock.err == nil {
			rounds *= 2
		}
	}

	m.Ops = max(rounds*t.ops*len(t.lanes), 1)
	m.Samples = make([]float64, count)
	before := mallocs()
	for i := range m.Samples {
		m.Samples[i] = float64(clock.run(rounds)) / float64(m.Ops)
		b.report.showProgress(i+1, count)
	}
	allocs := []uint64{mallocs() - before}
	m.NsPerOp = percentile(slices.Sorted(slices.Values(m.Samples)), 50)

	// Reading the clock for each round costs time, so that has its own sample.
	rounds = min(rounds, max(maxClocked/b.lanes, 1))
	c.times = make([]time.Duration, rounds*len(t.lanes))
	if clock.run(rounds); clock.err != nil {
		return m, clock.err
	}
	if b.rank == 0 {
		slices.Sort(c.times)
		perOp := func(p int) float64 { return float64(percentile(c.times, p)) / float64(t.ops) }
		m.P50, m.P99, m.Max = perOp(50), perOp(99), perOp(100)
	}

	err = b.team.Do(b.ctx, lci.Allreduce(allocs, allocs, lci.Sum[uint64]()))
	m.AllocsPerOp = float64(allocs[0]) / float64(count*m.Ops)
	return m, err
}

// percentile returns the least of sorted that p percent of it do not exceed.
func percentile[T any](sorted []T, p int) T { return sorted[(len(sorted)*p+99)/100-1] }

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// A stopwatch times rounds on all ranks together. After an error it does
// nothing.
type stopwatch struct {
	b       *bench
	crew    *crew
	elapsed [1]time.Duration
	err     error
}

// run returns, on every rank, the time that the rounds took rank 0.
func (s *stopwatch) run(rounds int) time.Duration {
	if s.err == nil {
		s.err = s.b.team.Barrier(s.b.ctx)
	}
	start := time.Now()
	if s.err == nil {
		s.err = s.crew.run(rounds)
	}
	s.elapsed[0] = time.Since(start)
	if s.err == nil {
		s.err = s.b.team.Do(s.b.ctx, lci.Broadcast(s.elapsed[:], 0))
	}
	return s.elapsed[0]
}
