package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// slots is how many steps a writer holds, and so how far it runs ahead.
const slots = 4

// The simulation is a travelling wave, sin(waveNumber·cell + frequency·step).
const waveNumber, frequency = 0.001, 0.3

// write computes this rank's share of each step, and publishes it.
func (s *stream) write(ctx context.Context) error {
	start, own := time.Now(), s.share(s.own.Rank(), s.writers)
	memory := make([]float64, slots*own.len())
	cells := func(step int) []float64 { return memory[(step+slots)%slots*own.len():][:own.len()] }
	region, err := s.both.RegisterReadOnly(lci.Bytes(memory))
	if err != nil {
		return err
	}
	var readers []int
	for r := range s.readers {
		if s.share(r, s.readers).overlap(own).len() > 0 {
			readers = append(readers, s.writers+r)
		}
	}
	var returned [slots]cq.Queue
	for slot := range returned {
		s.both.HandleQueue(uint64(slot), &returned[slot])
		s.both.OnFailure(func(err *lci.PeerError) { returned[slot].Signal(cq.Status{Err: err}) })
	}

	for i := range own.len() {
		phase := waveNumber * float64(own.lo+i)
		cells(-2)[i], cells(-1)[i] = math.Sin(phase-2*frequency), math.Sin(phase-frequency)
	}
	for step := range s.Steps + slots { // the last rounds only take the slots back
		slot := step % slots
		if step >= slots {
			if err := await(ctx, &returned[slot], len(readers)); err != nil {
				return err
			}
		}
		if step >= s.Steps {
			continue
		}
		advance(cells(step), cells(step-1), cells(step-2))
		a := announcement{region.Handle(), slot * own.len() * cellSize, slot}
		for _, r := range readers {
			if err := s.both.Send(ctx, r, tagAnnounce, lci.BytesOf(&a)); err != nil {
				return err
			}
		}
	}
	if err := s.own.Barrier(ctx); err != nil {
		return err
	}
	if s.own.Rank() == 0 {
		fmt.Printf("%d writers published %d steps in %v\n", s.writers, s.Steps, time.Since(start))
	}
	return region.Deregister(ctx)
}

// await waits for n notifications.
func await(ctx context.Context, q *cq.Queue, n int) error {
	for range n {
		status, err := q.Wait(ctx)
		if _ = status.Packet.Release(); err != nil || status.Err != nil {
			return cmp.Or(err, status.Err)
		}
	}
	return nil
}

// advance makes no call to the library, and gets are served all the same.
func advance(next, last, beforeLast []float64) {
	c := 2 * math.Cos(frequency)
	for i := range next {
		next[i] = c*last[i] - beforeLast[i]
	}
}
