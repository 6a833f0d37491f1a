package coll

import (
	"math/bits"
	"slices"
)

// fanIn is the most ranks of a host that one rank serves at one level. A flat
// star has the fewest dependent hops, which is what counts when ranks share
// cores.
const fanIn = 16

// A line is an order of a team's n ranks, in which this one has position me.
type line struct {
	n, me int
	order []int32 // the rank at each position; nil for rank order
}

// rank returns the rank at a position, which wraps around once in each direction.
func (l *line) rank(pos int) int {
	if pos = wrap(pos, l.n); l.order == nil {
		return pos
	}
	return int(l.order[pos])
}

// wrap returns i modulo n, for i from -n to 2n-1.
func wrap(i, n int) int {
	if i < 0 {
		return i + n
	} else if i >= n {
		return i - n
	}
	return i
}

func (l *line) position(rank int) int {
	if l.order == nil {
		return rank
	}
	return slices.Index(l.order, int32(rank))
}

// A fold maps n members onto a power of two of places, keeping their order:
// each of the first extra places has two members, of which the first acts.
type fold struct{ places, extra int }

func foldOf(n int) fold {
	places := 1 << (bits.Len(uint(n)) - 1)
	return fold{places, n - places}
}

// member returns the first member of a place.
func (f fold) member(place int) int { return place + min(place, f.extra) }

func (f fold) place(member int) int { return member - min((member+1)/2, f.extra) }

// A layout is what a rank keeps of where its team's ranks are.
type layout struct {
	// byHost keeps the ranks of each host together. inOrder is rank order, for
	// operations that do not commute.
	byHost, inOrder line
	// spine follows byHost.
	spine []round
}

// blindLayout is the layout of rank me of n that ignores hosts.
func blindLayout(me, n int) *layout {
	l := line{n: n, me: me}
	return &layout{l, l, spineOf(&l, n, me, func(unit int) int { return unit })}
}

// newLayout is the layout of rank me, given the host of each rank. It keeps a
// table only if the ranks of some host are not consecutive.
func newLayout(me int, hosts []uint32) *layout {
	n := len(hosts)
	first := map[uint32]int32{} // the lowest rank of each host
	order, lowest := make([]int32, n), make([]int32, n)
	for rank, host := range hosts {
		order[rank] = int32(rank)
		if rank > 0 && host == hosts[rank-1] {
			lowest[rank] = lowest[rank-1]
		} else if seen, ok := first[host]; ok {
			lowest[rank] = seen
		} else {
			lowest[rank], first[host] = int32(rank), int32(rank)
		}
	}
	l := line{n: n, me: me}
	if !slices.IsSorted(lowest) {
		slices.SortStableFunc(order, func(a, b int32) int { return int(lowest[a] - lowest[b]) })
		l.me, l.order = slices.Index(order, int32(me)), order
	}

	var starts []int
	for pos, rank := range order {
		if lowest[rank] == rank {
			starts = append(starts, pos)
		}
	}
	if len(starts) == 1 { // no hop is dearer than another
		units := (n + fanIn - 1) / fanIn
		for i := 1; i < units; i++ {
			starts = append(starts, i*n/units)
		}
	}
	next, _ := slices.BinarySearch(starts, l.me+1)
	starts = append(starts, n)
	return &layout{l, line{n: n, me: me}, spineOf(&l, len(starts)-1, next-1, func(unit int) int { return starts[unit] })}
}

// A round of the spine sends the value so far to some ranks, and merges in the
// values of others, in order.
type round struct {
	to, from []int
	side     side
	// last says that no later round receives.
	last bool
}

// side says how a value that was received stands to this rank's.
type side uint8

const (
	later side = iota
	earlier
	whole
)

// spineOf returns the rounds of the rank in unit mine, where each of the units
// begins at a position that start gives. A unit fans in to its first rank,
// those ranks run recursive doubling, and the result fans out again. Values are
// only ever merged with their neighbours in l.
func spineOf(l *line, units, mine int, start func(unit int) int) []round {
	var children []int
	parent := -1
	index, end := l.me-start(mine), start(mine+1)
	for stride := 1; stride < end-start(mine); stride *= fanIn {
		if rest := index % (stride * fanIn); rest != 0 {
			parent = l.me - rest
			break
		}
		for pos := l.me + stride; pos < min(end, l.me+stride*fanIn); pos += stride {
			children = append(children, l.rank(pos))
		}
	}
	f := foldOf(units)
	place := f.place(mine)
	if parent < 0 && place < f.extra {
		if f.member(place) == mine {
			children = append(children, l.rank(start(mine+1)))
		} else {
			parent = start(mine - 1)
		}
	}

	var rounds []round
	exchange := func(pos int, s side) {
		peer := []int{l.rank(pos)}
		rounds = append(rounds, round{to: peer, from: peer, side: s})
	}
	if children != nil {
		rounds = append(rounds, round{from: children})
	}
	if parent >= 0 {
		exchange(parent, whole)
	}
	for bit := 1; parent < 0 && bit < f.places; bit *= 2 {
		s := later
		if place&bit != 0 {
			s = earlier
		}
		exchange(start(f.member(place^bit)), s)
	}
	if len(rounds) > 0 {
		rounds[len(rounds)-1].last = true
	}
	if children != nil {
		farFirst := slices.Clone(children)
		slices.Reverse(farFirst)
		rounds = append(rounds, round{to: farFirst})
	}
	return rounds
}

// neighbours appends the ranks that may wait for this one in a spine. They are
// also those that it may wait for.
func (l *layout) neighbours(ranks []int) []int {
	for _, r := range l.spine {
		ranks = append(ranks, r.to...)
	}
	return ranks
}

// endsInMerge reports whether the spine ends by merging one other rank's value
// with this one's.
func (l *layout) endsInMerge() bool {
	last := len(l.spine) - 1
	return last >= 0 && len(l.spine[last].from) == 1 && l.spine[last].side != whole
}
