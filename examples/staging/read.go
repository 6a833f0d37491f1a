package main

import (
	"context"
	"fmt"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// read pulls this rank's share of each step, and prints the step's moment: the
// mean of the cells, each weighted by its position from 0 to 1.
func (s *stream) read(ctx context.Context) error {
	start, own := time.Now(), s.share(s.own.Rank(), s.readers)
	cells := make([]float64, own.len())
	for step := range s.Steps {
		if err := s.pull(ctx, own, cells); err != nil {
			return err
		}
		moment := []float64{0}
		for i, v := range cells {
			moment[0] += v * float64(own.lo+i+1)
		}
		if err := s.own.Do(ctx, lci.Reduce(moment, moment, lci.Sum[float64](), 0)); err != nil {
			return err
		}
		if n := float64(s.Cells); s.own.Rank() == 0 {
			fmt.Printf("step %d: moment %.12g\n", step, moment[0]/n/n)
		}
	}
	pulled := []uint64{s.both.Stats()[0].GetBytes}
	if err := s.own.Do(ctx, lci.Reduce(pulled, pulled, lci.Sum[uint64](), 0)); err != nil {
		return err
	}
	if s.own.Rank() == 0 {
		fmt.Printf("%d readers pulled %d bytes in %v\n", s.readers, pulled[0], time.Since(start))
	}
	return nil
}

// pull fills cells from the next step of the writers that hold a part of own.
func (s *stream) pull(ctx context.Context, own span, cells []float64) error {
	var done cq.Counter
	var gets uint64
	for w := range s.writers {
		theirs := s.share(w, s.writers)
		part := theirs.overlap(own)
		if part.len() == 0 {
			continue
		}
		var a announcement
		if _, err := s.both.Recv(ctx, w, tagAnnounce, lci.BytesOf(&a)); err != nil {
			return err
		}
		_, err := s.both.Get(a.Region, a.Offset+(part.lo-theirs.lo)*cellSize, lci.Bytes(cells[part.lo-own.lo:part.hi-own.lo]),
			&done, lci.Notify(uint64(a.Slot), nil), lci.Queued(), lci.AlwaysSignal())
		if err != nil {
			return err
		}
		gets++
	}
	return done.Wait(ctx, gets)
}
