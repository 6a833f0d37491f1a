package main

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A strip is one rank's rows of a square grid whose edges wrap around.
//
// Its region holds two copies, for even and odd steps, each with a ghost row
// above and below for the neighbours to put into. A neighbour cannot finish a
// step without this rank's rows, so it is one step ahead at most, and never
// writes a ghost row that is still being read.
type strip struct {
	team    *lci.Team
	n, rows int
	region  *lci.Region
	cells   []float64
	handles []lci.Handle
	// events holds, by the parity of the step, which is also their tag, the
	// neighbours' notifications and the completions of this rank's puts.
	events [2]cq.Queue
}

// firstRow returns where the strip of a rank begins.
func (s *strip) firstRow(rank int) int { return rank * s.n / s.team.Size() }

func (s *strip) height(rank int) int { return s.firstRow(rank+1) - s.firstRow(rank) }

// offset returns where row i begins in the cells of a rank. The ghost rows are
// -1 and its height.
func (s *strip) offset(rank, parity, i int) int { return (parity*(s.height(rank)+2) + i + 1) * s.n }

func (s *strip) row(parity, i int) []float64 {
	return s.cells[s.offset(s.team.Rank(), parity, i):][:s.n]
}

// newStrip is a collective. The grid has at least one row for each rank.
func newStrip(ctx context.Context, rt *lci.Runtime, team *lci.Team, n int) (s *strip, err error) {
	s = &strip{team: team, n: n, handles: make([]lci.Handle, team.Size())}
	s.rows = s.height(team.Rank())
	if s.region, err = rt.Alloc(2 * (s.rows + 2) * n * cellSize); err != nil {
		return nil, err
	}
	if s.cells, err = lci.Slice[float64](s.region.Bytes()); err != nil {
		return nil, err
	}
	for i := range s.rows {
		row := s.row(0, i)
		for j := range row {
			row[j] = initial(s.firstRow(team.Rank())+i, j)
		}
	}
	team.HandleQueue(0, &s.events[0])
	team.HandleQueue(1, &s.events[1])
	return s, team.Do(ctx, lci.Allgather(s.handles, []lci.Handle{s.region.Handle()}))
}

const cellSize = 8

// step computes the other copy from that of parity. The inner rows need no
// neighbour, so they are computed while the outer ones travel.
func (s *strip) step(ctx context.Context, parity int) error {
	rank, size := s.team.Rank(), s.team.Size()
	above, below := (rank+size-1)%size, (rank+1)%size
	if err := s.put(parity, 0, above, s.height(above)); err != nil {
		return err
	}
	if err := s.put(parity, s.rows-1, below, -1); err != nil {
		return err
	}
	for i := 1; i < s.rows-1; i++ {
		s.relax(parity, i)
	}
	for range 4 { // two puts out, and two in
		event, err := s.events[parity].Wait(ctx)
		if err != nil {
			return err
		}
		if _ = event.Packet.Release(); event.Err != nil {
			return event.Err
		}
	}
	s.relax(parity, 0)
	s.relax(parity, s.rows-1)
	return nil
}

// put copies row i to a ghost row of dst, and tells dst when it is there.
func (s *strip) put(parity, i, dst, ghost int) error {
	_, err := s.team.Put(s.handles[dst], s.offset(dst, parity, ghost)*cellSize, lci.Bytes(s.row(parity, i)),
		&s.events[parity], lci.Notify(uint64(parity), nil), lci.Queued(), lci.AlwaysSignal())
	return err
}

// relax makes each cell of row i the mean of its four neighbours.
func (s *strip) relax(parity, i int) {
	up, row, down, out := s.row(parity, i-1), s.row(parity, i), s.row(parity, i+1), s.row(1-parity, i)
	left, last := row[s.n-1], s.n-1
	for j := range last {
		out[j] = (up[j] + down[j] + left + row[j+1]) / 4
		left = row[j]
	}
	out[last] = (up[last] + down[last] + left + row[0]) / 4
}

// gather is a collective that returns the whole grid of parity.
func (s *strip) gather(ctx context.Context, parity int) ([]float64, error) {
	grid, counts := make([]float64, s.n*s.n), make([]int, s.team.Size())
	for rank := range counts {
		counts[rank] = s.height(rank) * s.n
	}
	own := s.cells[s.offset(s.team.Rank(), parity, 0):][:s.rows*s.n]
	return grid, s.team.Do(ctx, lci.Allgatherv(grid, counts, own))
}
