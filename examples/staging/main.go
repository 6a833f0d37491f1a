// Staging streams the steps of a simulation to an analysis that was launched as
// a separate job, with another number of ranks. Writers announce each step and
// go on computing, while readers pull the slices that they want with gets.
//
//	export LCI_SECRET=$(openssl rand -hex 32)
//	lcirun -n 3 staging -root 127.0.0.1:7400 -readers 2 &
//	lcirun -n 2 staging -root 127.0.0.1:7400 -writers 3
//
// Each job is told the size of the other, so -readers starts the writers.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	"github.com/golci/golci/lci"
)

// A shape is the size of the stream.
type shape struct{ Cells, Steps int }

// A stream is the two jobs, joined.
type stream struct {
	shape
	own              *lci.Runtime // this job
	both             *lci.Runtime // the writers, and then the readers
	writers, readers int
}

func main() {
	var s stream
	root := flag.String("root", "", "where the first writer listens: host:port, or the absolute path of a Unix socket")
	flag.IntVar(&s.readers, "readers", 0, "be the writers, for this many readers")
	flag.IntVar(&s.writers, "writers", 0, "be the readers, of this many writers")
	flag.IntVar(&s.Cells, "cells", 1<<22, "the cells in a step; the writers decide")
	flag.IntVar(&s.Steps, "steps", 20, "the number of steps; the writers decide")
	if flag.Parse(); *root == "" || (s.readers > 0) == (s.writers > 0) || min(s.Cells, s.Steps) < 1 {
		log.Fatal("give -root and one of -readers and -writers; all numbers must be positive")
	}
	if err := s.run(context.Background(), *root); err != nil {
		log.Fatal(err)
	}
}

func (s *stream) run(ctx context.Context, root string) (err error) {
	if s.own, err = lci.Open(ctx); err != nil {
		return err
	}
	role, rank := s.write, s.own.Rank()
	if s.writers > 0 {
		role, rank, s.readers = s.read, s.writers+rank, s.own.Size()
	} else {
		s.writers = s.own.Size()
	}
	if s.both, err = (lci.Config{Root: root, Rank: rank, Size: s.writers + s.readers}).Open(ctx); err != nil {
		return err
	}
	if err := s.both.Do(ctx, lci.Broadcast(lci.BytesOf(&s.shape), 0)); err != nil {
		return err
	}
	if err := role(ctx); err != nil {
		return err
	}
	return errors.Join(s.both.Close(), s.own.Close())
}

// A span is the cells from lo up to hi.
type span struct{ lo, hi int }

// share returns the cells of one of several ranks.
func (s shape) share(rank, ranks int) span {
	return span{rank * s.Cells / ranks, (rank + 1) * s.Cells / ranks}
}

func (a span) len() int { return max(a.hi-a.lo, 0) }

func (a span) overlap(b span) span { return span{max(a.lo, b.lo), min(a.hi, b.hi)} }

// An announcement tells a reader where a writer's share of a step lies. The
// reader's get gives the slot back, with a notification whose tag is Slot.
type announcement struct {
	Region       lci.Handle
	Offset, Slot int
}

const (
	tagAnnounce = 0
	cellSize    = 8
)
