package coll

import "math/bits"

// A reduction is a vector on its way to being reduced. Partial results go in
// work, which is either src itself or apart from it.
type reduction struct {
	*line
	src, work []byte
	// inbox takes what cannot be received into work.
	inbox []byte
	// moved says that the part which this rank answers for is in work.
	moved bool
}

// reduction starts one that leaves its result in work, or in scratch memory if
// that is nil.
func (p *plan) reduction(l *line, work, src []byte) reduction {
	if work == nil {
		work = p.scratch(len(src))
	} else if overlap(work, src) {
		p.copy(work, src)
		src = work
	}
	return reduction{line: l, src: src, work: work, moved: same(work, src)}
}

func (r *reduction) current() []byte {
	if r.moved {
		return r.work
	}
	return r.src
}

// absorb receives bytes lo to hi of peer's vector, waits, and combines them
// with this rank's.
func (p *plan) absorb(r *reduction, peer, lo, hi int, s side, into []byte) {
	mine, theirs := r.current()[lo:hi], into
	if r.moved {
		if len(r.inbox) < hi-lo {
			r.inbox = p.scratch(hi - lo)
		}
		theirs = r.inbox[:hi-lo]
	}
	p.recv(peer, theirs)
	p.wait()
	if s == earlier {
		mine, theirs = theirs, mine
	}
	p.combine(into, mine, theirs)
}

// useRing reports whether a ring beats halving, which has to send a whole
// vector more when the team's size is not a power of two.
func useRing(op *Op, n, size int) bool { return op.commutes && n&(n-1) != 0 && size/n >= ringBlock }

// ring leaves each rank with its own block reduced in result, which is that
// block of work or else apart from both src and work.
func (p *plan) ring(r *reduction, c *cuts, result []byte) {
	from := r.src
	for i := 1; i < r.n; i++ {
		p.send(r.rank(r.me+1), c.block(from, r.rank(r.me-i)))
		block := r.rank(r.me - i - 1)
		lo, hi := c.offset(block), c.offset(block+1)
		into := r.work[lo:hi]
		if i == r.n-1 {
			into = result
		}
		p.absorb(r, r.rank(r.me-1), lo, hi, earlier, into)
		from = r.work
	}
}

// halve reduces by recursive halving among the places of f, each of which ends
// up with one block of c: that of its own number with the bits reversed. The
// nearest places pair up first, which keeps the order of the line, and keeps the
// largest messages within hosts. It reports whether this rank acts for a place.
func (p *plan) halve(r *reduction, f fold, c *cuts) bool {
	place := f.place(r.me)
	if f.member(place) != r.me {
		p.send(r.rank(r.me-1), r.src)
		p.wait()
		return false
	}
	if place < f.extra {
		p.absorb(r, r.rank(r.me+1), 0, len(r.src), later, r.work)
		r.moved = true
	}
	for bit := 1; bit < f.places; bit *= 2 {
		peer, s := r.rank(f.member(place^bit)), later
		if place&bit != 0 {
			s = earlier
		}
		lo, hi := f.share(place^bit, bit)
		p.send(peer, c.span(r.current(), lo, hi))
		lo, hi = f.share(place, bit)
		p.absorb(r, peer, c.offset(lo), c.offset(hi), s, c.span(r.work, lo, hi))
		r.moved = true
	}
	p.copy(r.work, r.current()) // a team of one has had no round
	return true
}

// reverse reverses the bits of a place.
func (f fold) reverse(place int) int {
	return int(bits.Reverse(uint(place)) >> (bits.LeadingZeros(uint(f.places)) + 1))
}

// share returns the blocks that a place answers for after the round of bit.
func (f fold) share(place, bit int) (lo, hi int) {
	lo = f.reverse(place & (2*bit - 1))
	return lo, lo + f.places/(2*bit)
}

// everyone is the root of an allreduce.
const everyone = -1

// reduce reduces src into the dst of root, or of everyone.
func (p *plan) reduce(l *line, call *Call, root int) {
	me := l.rank(l.me)
	var dst []byte
	if root == everyone || root == me {
		dst = call.Dst
	}
	r := p.reduction(l, dst, call.Src)
	if l.n == 2 && len(r.src) <= ringBlock {
		p.reducePair(&r, root)
		return
	}
	c := cuts{n: l.n, units: len(r.src) / call.Elem, size: call.Elem}
	if useRing(call.Op, l.n, len(r.src)) {
		p.ring(&r, &c, c.block(r.work, me))
		if root == everyone {
			p.allgather(l, r.work, &c, c.block(r.work, me))
		} else {
			p.star(doRecv, me, root, r.work, &c, c.block(r.work, me))
		}
		return
	}

	f := foldOf(l.n)
	c.n = f.places
	place, goal := f.place(l.me), 0
	if root != everyone {
		goal = f.place(l.position(root))
	}
	if !p.halve(&r, f, &c) {
		p.recv(l.rank(l.me-1), dst)
		p.wait()
		return
	}
	// The rounds are undone, either both ways or towards root's place.
	for bit := f.places / 2; bit > 0; bit /= 2 {
		peer, away := l.rank(f.member(place^bit)), (place^goal)&bit != 0
		if root == everyone || away {
			lo, hi := f.share(place, bit)
			p.send(peer, c.span(r.work, lo, hi))
		}
		if root != everyone && away {
			p.wait()
			return
		}
		lo, hi := f.share(place^bit, bit)
		p.recv(peer, c.span(r.work, lo, hi))
		p.wait()
	}
	if second := l.rank(l.me + 1); place < f.extra && (root == everyone || root == second) {
		p.send(second, r.work)
		p.wait()
	}
}

// reducePair reduces whole vectors between two ranks, which takes a hop less
// than halving and moves no more.
func (p *plan) reducePair(r *reduction, root int) {
	me, peer, s := r.rank(r.me), r.rank(1-r.me), later
	if r.me == 1 {
		s = earlier
	}
	if root != me {
		p.send(peer, r.src)
	}
	if root == peer {
		p.wait()
	} else {
		p.absorb(r, peer, 0, len(r.src), s, r.work)
	}
}

// reduceScatter reduces src, and leaves this rank's block of it in dst.
func (p *plan) reduceScatter(l *line, call *Call, blocks *cuts) {
	me := l.rank(l.me)
	r := p.reduction(l, nil, call.Src)
	// Halving leaves most blocks a hop away from their ranks.
	if call.Op.commutes && (l.n == 2 || l.n > 2 && len(r.src)/l.n >= ringBlock) {
		result := call.Dst
		if overlap(result, call.Src) {
			result = blocks.block(r.work, me)
		}
		p.ring(&r, blocks, result)
		p.copy(call.Dst, result)
		return
	}
	// Piece i of the halving is the blocks of the ranks that fold onto place i.
	f := foldOf(l.n)
	start := len(p.offsets)
	for place := range f.places + 1 {
		p.offsets = append(p.offsets, blocks.offset(f.member(place)))
	}
	pieces := cuts{n: f.places, offsets: p.offsets[start:]}
	if p.halve(&r, f, &pieces) {
		piece := f.reverse(f.place(l.me))
		for rank := f.member(piece); rank < f.member(piece+1); rank++ {
			if rank == me {
				p.copy(call.Dst, blocks.block(r.work, me))
			} else {
				p.send(rank, blocks.block(r.work, rank))
			}
		}
	}
	if holder := l.rank(f.member(f.reverse(f.place(me)))); holder != me {
		p.recv(holder, call.Dst)
	}
	p.wait()
}
