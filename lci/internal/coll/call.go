// Package coll runs the collectives of teams, and makes teams.
//
// Every collective begins with the spine: an allreduce of its signature, along
// a pattern that does not depend on its arguments. Ranks that disagree
// therefore still meet, and all learn of it before any buffer changes. Small
// data rides on the spine. The rest of the work is a plan, a list of steps that
// each rank writes for itself.
package coll

import (
	"errors"
	"fmt"
)

// The errors that package lci exports.
var (
	ErrMismatch  = errors.New("lci: the ranks of a collective disagree")
	ErrAbandoned = errors.New("it has given up the team's collectives")
)

// Kind is the operation of a [Call].
type Kind uint8

// The kinds. Those that end in v have counts that no one rank knows in full.
const (
	Barrier Kind = iota + 1
	Broadcast
	Reduce
	Allreduce
	ReduceScatter
	Gather
	Gatherv
	Scatter
	Scatterv
	Allgather
	Alltoall
	Alltoallv
	split
	reorder
	numKinds
)

var kindNames = [numKinds]string{
	"collective", "barrier", "broadcast", "reduce", "allreduce", "reduce-scatter", "gather", "gatherv",
	"scatter", "scatterv", "allgather", "alltoall", "alltoallv", "split", "reorder",
}

func (k Kind) String() string { return kindNames[k] }

func (k Kind) uneven() bool { return k == Gatherv || k == Scatterv || k == Alltoallv }

// A Call is one rank's arguments to a collective.
type Call struct {
	Kind Kind
	Root int
	// Elem is the size of an element, the unit of the counts.
	Elem     int
	Op       *Op
	Dst, Src []byte
	// Nil counts mean equal blocks.
	DstCounts, SrcCounts []int
}

// check reports what is wrong with the call as made by rank me of n.
func (c *Call) check(me, n int) error {
	if c.Root < 0 || c.Root >= n {
		return fmt.Errorf("root %d is not in a team of %d", c.Root, n)
	}
	if c.Op == nil && Reduce <= c.Kind && c.Kind <= ReduceScatter {
		return errors.New("it has no operation")
	}
	switch c.Kind {
	case Barrier, Broadcast:
		return nil
	case Reduce, Allreduce, Alltoall:
		if len(c.Dst) != len(c.Src) && (c.Kind != Reduce || me == c.Root) {
			return fmt.Errorf("dst has %d elements, and src %d", c.count(c.Dst), c.count(c.Src))
		}
		if c.Kind == Alltoall {
			return c.checkBlocks("src", c.Src, nil, n)
		}
		return nil
	case Gather, Gatherv, Scatter, Scatterv:
		if me != c.Root {
			return nil
		}
		if c.Kind <= Gatherv {
			return c.checkPart("src", c.Src, "dst", c.Dst, c.DstCounts, me, n)
		}
		fallthrough
	case ReduceScatter:
		return c.checkPart("dst", c.Dst, "src", c.Src, c.SrcCounts, me, n)
	case Allgather, split, reorder:
		return c.checkPart("src", c.Src, "dst", c.Dst, c.DstCounts, me, n)
	case Alltoallv:
		return errors.Join(c.checkBlocks("dst", c.Dst, c.DstCounts, n), c.checkBlocks("src", c.Src, c.SrcCounts, n))
	default:
		return errors.New("it is the zero Collective")
	}
}

func (c *Call) count(b []byte) int { return len(b) / max(c.Elem, 1) }

// checkBlocks checks that buf consists of n blocks.
func (c *Call) checkBlocks(name string, buf []byte, counts []int, n int) error {
	left := c.count(buf)
	if counts == nil {
		if left%n != 0 {
			return fmt.Errorf("the %d elements of %s do not make %d equal blocks", left, name, n)
		}
		return nil
	}
	if len(counts) != n {
		return fmt.Errorf("%s has %d counts for %d ranks", name, len(counts), n)
	}
	for i, count := range counts {
		if count < 0 || count > left && c.Elem > 0 {
			return fmt.Errorf("block %d, of %d elements, does not lie within the %d of %s", i, count, c.count(buf), name)
		}
		left -= count
	}
	if left > 0 {
		return fmt.Errorf("the counts leave %d elements of %s over", left, name)
	}
	return nil
}

// checkPart checks that part is as long as block me of whole.
func (c *Call) checkPart(partName string, part []byte, name string, whole []byte, counts []int, me, n int) error {
	if err := c.checkBlocks(name, whole, counts, n); err != nil {
		return err
	}
	want := len(whole) / n
	if counts != nil {
		want = counts[me] * c.Elem
	}
	if len(part) != want {
		return fmt.Errorf("%s has %d elements, and its block of %s %d", partName, c.count(part), name, want/c.Elem)
	}
	return nil
}
