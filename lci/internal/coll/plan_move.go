package coll

const (
	// ringBlock is the block size from which a ring, which has many steps but
	// enters each host once, beats a logarithmic pattern.
	ringBlock = 32 << 10
	// segment is the unit in which a broadcast is pipelined.
	segment = 256 << 10
	// Teams of more than directTeam ranks pass blocks of up to relayBlock bytes
	// through third ranks, to save messages and connections.
	directTeam = 16
	relayBlock = 512
)

// broadcast pipelines buf from root along l: down a chain if it has segments
// enough to fill one, and else down a binary tree whose subtrees are runs of l.
func (p *plan) broadcast(l *line, buf []byte, root int) {
	origin := l.position(root)
	me := (l.me - origin + l.n) % l.n
	chain := len(buf)/segment >= l.n
	// The subtree at lo ends before hi, and its second child is at mid.
	parent, mid, hi := me-1, l.n, l.n
	for lo := 0; !chain; {
		if mid = (lo + hi + 2) / 2; lo == me {
			break
		}
		if parent = lo; me < mid {
			lo, hi = lo+1, mid
		} else {
			lo = mid
		}
	}
	size := segment
	if l.n == 2 {
		size = len(buf)
	}
	for at := 0; at < len(buf); at += size {
		part := buf[at:min(at+size, len(buf))]
		if me != 0 {
			p.recv(l.rank(origin+parent), part)
		}
		p.wait()
		if mid < hi {
			p.send(l.rank(origin+mid), part)
		}
		if me+1 < mid {
			p.send(l.rank(origin+me+1), part)
		}
	}
	p.wait()
}

// allgather spreads own, which is this rank's block of buf or else apart from buf,
// to all. It is sent from where it is, since memory that has just been written is
// slow for another core to read. The order of l matters only to large blocks.
func (p *plan) allgather(l *line, buf []byte, c *cuts, own []byte) {
	n, me := l.n, l.rank(l.me)
	ring := len(buf)/n >= ringBlock
	to, from := wrap(me-1, n), wrap(me+1, n)
	if ring {
		to, from = l.rank(l.me+1), l.rank(l.me-1)
	}
	if n == 1 {
		p.copy(buf, own)
		return
	}
	p.send(to, own)
	p.meanwhile(c.block(buf, me), own, func() { p.recv(from, c.block(buf, from)) })
	p.wait()
	if ring {
		for i := 1; i < n-1; i++ {
			p.exchange(to, c.block(buf, l.rank(l.me-i)), from, c.block(buf, l.rank(l.me-i-1)))
		}
		return
	}
	// Each rank doubles the run of blocks that starts with its own. A run that
	// wraps around is two messages.
	for have := 2; have < n; have *= 2 {
		count, to, from := min(have, n-have), wrap(me-have, n), wrap(me+have, n)
		p.send(to, c.span(buf, me, min(me+count, n)))
		p.send(to, c.span(buf, 0, max(me+count-n, 0)))
		p.recv(from, c.span(buf, from, min(from+count, n)))
		p.recv(from, c.span(buf, 0, max(from+count-n, 0)))
		p.wait()
	}
}

// meanwhile copies src to dst while the messages of receive travel. A small copy
// goes first: it is no longer than a hop, and a receive is quickest when last.
func (p *plan) meanwhile(dst, src []byte, receive func()) {
	if len(src) < ringBlock {
		p.copy(dst, src)
		receive()
	} else {
		receive()
		p.copy(dst, src)
	}
}

// star moves part of each other rank to its block of root's all with doRecv,
// or the other way with doSend. The action is root's.
func (p *plan) star(act action, me, root int, all []byte, c *cuts, part []byte) {
	if me != root {
		p.move(doSend+doRecv-act, root, part)
	}
	for i := 1; me == root && i < c.n; i++ {
		rank := (root + i) % c.n
		p.move(act, rank, c.block(all, rank))
		if i%window == 0 {
			p.wait()
		}
	}
	p.wait()
}

func (p *plan) move(act action, peer int, buf []byte) {
	if act == doSend {
		p.send(peer, buf)
	} else {
		p.recv(peer, buf)
	}
}

func relayed(n, block int) bool { return n > directTeam && block <= relayBlock }

// binomial places rank me in a binomial tree over the ranks counted from root.
// It returns the rank's parent and the size of its subtree.
func binomial(me, n, root int) (parent, size int) {
	index := (me - root + n) % n
	if index == 0 {
		return -1, n
	}
	low := index & -index
	return (me - low + n) % n, min(low, n-index)
}

// gatherTree is a gather of small, equal blocks.
func (p *plan) gatherTree(me, n, root int, dst, src []byte) {
	parent, size := binomial(me, n, root)
	b := len(src)
	held := p.scratch(size * b)
	p.copy(held[:b], src)
	for d := 1; d < size; d *= 2 {
		p.recv((me+d)%n, held[d*b:min(2*d, size)*b])
	}
	p.wait()
	if me == root {
		p.rotate(dst, held, (n-root)*b)
	} else {
		p.send(parent, held)
		p.wait()
	}
}

// scatterTree is the inverse of gatherTree.
func (p *plan) scatterTree(me, n, root int, dst, src []byte) {
	parent, size := binomial(me, n, root)
	b := len(dst)
	held := p.scratch(size * b)
	if me == root {
		p.rotate(held, src, root*b)
	} else {
		p.recv(parent, held)
		p.wait()
	}
	for d := foldOf(size).places; d > 0; d /= 2 {
		p.send((me+d)%n, held[d*b:min(2*d, size)*b])
	}
	p.copy(dst, held[:b])
	p.wait()
}

// rotate copies src to dst, beginning at offset and wrapping around.
func (p *plan) rotate(dst, src []byte, offset int) {
	rest := len(src) - offset
	p.copy(dst[:rest], src[offset:])
	p.copy(dst[rest:], src[:offset])
}

// alltoall exchanges blocks directly.
func (p *plan) alltoall(me int, dst []byte, dstCuts *cuts, src []byte, srcCuts *cuts) {
	if overlap(dst, src) {
		saved := p.scratch(len(src))
		p.copy(saved, src)
		src = saved
	}
	n, own := srcCuts.n, srcCuts.block(src, me)
	if n == 1 {
		p.copy(dst, own)
	}
	for first := 1; first < n; first += window {
		end := min(first+window, n)
		for i := first; i < end; i++ {
			to := wrap(me+i, n)
			p.send(to, srcCuts.block(src, to))
		}
		p.meanwhile(dstCuts.block(dst, me), own, func() {
			for i := first; i < end; i++ {
				from := wrap(me-i, n)
				p.recv(from, dstCuts.block(dst, from))
			}
		})
		own = dstCuts.block(dst, me)
		p.wait()
	}
}

// alltoallRelayed is Bruck's algorithm for small, equal blocks: the block that
// is bound d ranks ahead makes one hop for each bit of d.
func (p *plan) alltoallRelayed(me, n int, dst, src []byte) {
	b := len(src) / n
	held, out, in := p.scratch(n*b), p.scratch(n/2*b), p.scratch(n/2*b)
	p.rotate(held, src, me*b)
	for d := 1; d < n; d *= 2 {
		size := (n/(2*d)*d + max(n%(2*d)-d, 0)) * b
		p.add(doPack, d*b, out, held, nil)
		p.exchange((me+d)%n, out[:size], (me-d+n)%n, in[:size])
		p.add(doUnpack, d*b, held, in, nil)
	}
	// Block d has come from d ranks behind.
	turn := (me + 1) * b
	p.add(doReverse, b, dst[:turn], held[:turn], nil)
	p.add(doReverse, b, dst[turn:], held[turn:], nil)
}
