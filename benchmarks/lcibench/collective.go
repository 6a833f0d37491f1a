package main

import (
	"fmt"

	"github.com/golci/golci/lci"
)

const collectiveFlags = bufferFlags + " touch completion"

// The size of a collective is that of one block: what one rank gives to, or
// gets from, one other. The root is rank 0.
var collectives = []workload{
	{name: "barrier", summary: "a barrier", prepare: barrier, ranks: 2, flags: measureFlags + " completion", sizes: []int{0}},
	shape{dst: one, src: one, sum: lci.Allreduce[float64]}.workload("allreduce", "a sum of float64, to every rank"),
	shape{dst: rootOne, src: one, sum: reduce}.workload("reduce", "a sum of float64, to rank 0"),
	shape{dst: one, src: each, sum: lci.ReduceScatter[float64]}.workload("reducescatter", "a sum of float64, one block to each rank"),
	shape{dst: each, src: each, move: lci.Alltoall[byte]}.workload("alltoall", "a block from each rank to each rank"),
	shape{dst: each, src: one, move: lci.Allgather[byte]}.workload("allgather", "one block from each rank, to every rank"),
	shape{dst: rootEach, src: one, move: gather}.workload("gather", "one block from each rank, to rank 0"),
	shape{dst: one, src: rootEach, move: scatter}.workload("scatter", "a block from rank 0 to each rank"),
	shape{dst: othersOne, src: rootOne, move: broadcast}.workload("broadcast", "one block from rank 0, to every rank"),
}

func reduce(dst, src []float64, op lci.Op[float64]) lci.Collective {
	return lci.Reduce(dst, src, op, 0)
}
func gather(dst, src []byte) lci.Collective  { return lci.Gather(dst, src, 0) }
func scatter(dst, src []byte) lci.Collective { return lci.Scatter(dst, src, 0) }

func broadcast(dst, src []byte) lci.Collective {
	if len(src) > 0 { // the root
		dst = src
	}
	return lci.Broadcast(dst, 0)
}

// A shape describes a collective that has either move or sum.
type shape struct {
	dst, src extent
	move     func(dst, src []byte) lci.Collective
	sum      func(dst, src []float64, op lci.Op[float64]) lci.Collective
}

// An extent says how many blocks a buffer has on each rank.
type extent struct{ perRank, onRoot, onOthers bool }

var (
	one       = extent{onRoot: true, onOthers: true}
	each      = extent{perRank: true, onRoot: true, onOthers: true}
	rootOne   = extent{onRoot: true}
	rootEach  = extent{perRank: true, onRoot: true}
	othersOne = extent{onOthers: true}
)

func (e extent) blocks(rank, ranks int) int {
	switch {
	case rank == 0 && !e.onRoot, rank != 0 && !e.onOthers:
		return 0
	case e.perRank:
		return ranks
	}
	return 1
}

func (s shape) workload(name, summary string) workload {
	w := workload{name: name, summary: summary, prepare: s.prepare, ranks: 2, flags: collectiveFlags, sizes: shortSweep}
	if s.sum != nil {
		w.unit = wordSize
	}
	return w
}

// poster returns a function that posts a collective and waits for it, or nil
// unless -completion is given.
func (b *bench) poster() func(lci.Collective) error {
	if !b.has("completion") {
		return nil
	}
	w := b.waiter(b.dev, 1)
	return func(c lci.Collective) error {
		if err := b.team.PostCollective(c, w.c); err != nil {
			return err
		}
		return w.wait(1)
	}
}

func barrier(b *bench, _ int) (trial, error) {
	if post := b.poster(); post != nil {
		return oneLane(1, func() error { return post(lci.Barrier()) }), nil
	}
	return oneLane(1, func() error { return b.team.Barrier(b.ctx) }), nil
}

func (s shape) prepare(b *bench, size int) (trial, error) {
	ranks := b.team.Size()
	out, err := b.alloc(size * s.src.blocks(b.rank, ranks))
	if err != nil {
		return trial{}, err
	}
	in, err := b.alloc(size * s.dst.blocks(b.rank, ranks))
	if err != nil {
		return trial{}, err
	}
	var dst, src []float64
	if s.sum != nil { // options.check saw to the alignment
		dst, _ = lci.Slice[float64](in.bytes)
		src, _ = lci.Slice[float64](out.bytes)
	}
	post, op := b.poster(), lci.Sum[float64]()
	run := func() error {
		var c lci.Collective
		if s.sum != nil {
			c = s.sum(dst, src, op)
		} else {
			c = s.move(in.bytes, out.bytes)
		}
		if post != nil {
			return post(c)
		}
		return b.team.Do(b.ctx, c)
	}

	switch {
	case b.verify && s.sum != nil:
		return s.verifySum(b, dst, src, size, run), nil
	case b.verify:
		return s.verifyMove(b, in.bytes, out.bytes, size, run), nil
	case b.touch:
		f := b.flow(0, 0, size)
		return oneLane(1, func() error {
			f.write(out.bytes)
			err := run()
			f.touch(in.bytes)
			return err
		}), nil
	}
	return oneLane(1, run), nil
}

// share returns which block of another rank's source is meant for rank.
func (s shape) share(rank int) int {
	if s.src.perRank {
		return rank
	}
	return 0
}

func (s shape) verifyMove(b *bench, dst, src []byte, size int, run func() error) trial {
	var round []func() error
	for i := range s.src.blocks(b.rank, b.team.Size()) {
		w := b.window(src[i*size:], 1, b.flow(b.rank, i, size))
		round = append(round, w.produceStep)
	}
	round = append(round, run)
	for source := range s.dst.blocks(b.rank, b.team.Size()) {
		w := b.window(dst[source*size:], 1, b.flow(source, s.share(b.rank), size))
		round = append(round, w.consumeAll)
	}
	return inSteps(1, round)
}

func (s shape) verifySum(b *bench, dst, src []float64, size int, run func() error) trial {
	var mine, terms []flow
	for i := range s.src.blocks(b.rank, b.team.Size()) {
		mine = append(mine, b.flow(b.rank, i, size))
	}
	for source := range b.team.Size() {
		terms = append(terms, b.flow(source, s.share(b.rank), size))
	}
	want, n := make([]float64, len(dst)), size/wordSize
	return oneLane(1, func() error {
		clear(src)
		for i := range mine {
			mine[i].addTo(src[i*n:][:n])
		}
		if err := run(); err != nil {
			return err
		}
		clear(want)
		for i := range terms {
			terms[i].addTo(want)
		}
		for i := range want {
			if dst[i] != want[i] {
				return fmt.Errorf("mismatch: element %d of sum %d is %v, not %v", i, terms[0].count, dst[i], want[i])
			}
		}
		return nil
	})
}

// addTo adds the next message to sum, as integers so small that the result is
// exact in any order.
func (f *flow) addTo(sum []float64) {
	word := f.next()
	for i := range sum {
		sum[i] += float64(word >> 40)
		word += stride
	}
}
