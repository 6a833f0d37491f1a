package coll

import (
	"encoding/binary"
	"fmt"

	"github.com/golci/golci/lci/internal/proto"
)

// The most bytes that ride on the spine. Between two ranks it is one exchange,
// and so pays for longer.
const (
	spineBytes     = 4 << 10
	pairSpineBytes = 8 << 10
)

// prepare makes r ready to run c. A call that only rides on the spine, and has
// the form of r's last one, needs no more than its data.
func (r *run) prepare(c *Call, l *layout) {
	if l != r.layout || !c.fits(&r.form) {
		r.choose(c, l)
	}
	r.board(c)
}

// choose picks the algorithm of a call: it sets up the ride, and writes the plan.
// The choice rests on the signature alone.
func (r *run) choose(c *Call, l *layout) {
	me, n := l.inOrder.me, l.inOrder.n
	r.form, r.spine, r.kernel = c.form(), l.spine, nil
	r.layout, r.ride = nil, ride{}
	if err := c.check(me, n); err != nil {
		r.err = fmt.Errorf("%w: %w", proto.ErrInvalid, err)
		r.carry(fault(onArguments, me, me), 0)
		return
	}
	limit := spineBytes
	if n == 2 {
		limit = pairSpineBytes
	}
	switch c.Kind {
	case Barrier:
		r.carry(signature(Barrier, 0, 0, 0), 0)
	case Broadcast:
		r.prepareBroadcast(c, l, limit)
	case Reduce, Allreduce, ReduceScatter:
		r.prepareReduction(c, l, limit)
	case Gather:
		r.prepareGather(c, me, n, limit)
	case Scatter:
		r.prepareScatter(c, me, n, limit)
	case Alltoall:
		r.prepareAlltoall(c, me, n, limit)
	case Gatherv, Scatterv, Alltoallv:
		r.prepareUneven(c, me, n)
		return
	default:
		r.prepareAllgather(c, l, limit)
	}
	if r.kernel != nil && r.off.n == r.size && r.stride == 0 && l.endsInMerge() {
		r.direct, r.off.n = true, 0
	}
	// A plan depends on where the buffers lie, even one that has no steps.
	rides := r.size > 0 || len(c.Dst)+len(c.Src) == 0
	if rides && len(r.steps) == 0 && c.DstCounts == nil && c.SrcCounts == nil {
		r.layout = l
	}
}

// carry starts the spine with h and a payload of size bytes.
func (r *run) carry(h header, size int) {
	r.start, r.size, r.outbox = h, size, r.scratch(lead + headerSize + size)[lead:]
}

// carryFrom is carry for a payload that one rank gives, from its source.
func (r *run) carryFrom(h header, size int, gives bool) {
	if r.carry(h, size); gives {
		r.on.n = size
	} else {
		r.start.shape |= flagEmpty
	}
}

// carryParts is carry for a payload in which each rank's source has its place.
func (r *run) carryParts(h header, size int, src []byte, at int) {
	r.carry(h, size)
	r.sparse, r.on, r.kernel = true, move{to: at, n: len(src)}, Builtin[byte](Or).kernel
}

// carrySwap is carry for two ranks, which with no kernel swap payloads. Each gives
// the block of b bytes at one offset of its source, and keeps that at another.
func (r *run) carrySwap(h header, b, me, give, keep int) {
	r.carry(h, b)
	r.on, r.stay, r.off = move{0, give, b}, move{me * b, keep, b}, move{(1 - me) * b, 0, b}
}

func (r *run) prepareBroadcast(c *Call, l *layout, limit int) {
	h, isRoot := signature(c.Kind, len(c.Dst), c.Root, 0), l.inOrder.me == c.Root
	if len(c.Dst) > limit {
		r.carry(h, 0)
		r.broadcast(&l.byHost, c.Dst, c.Root)
	} else if r.carryFrom(h, len(c.Dst), isRoot); !isRoot {
		r.off.n = len(c.Dst)
	}
}

func (r *run) prepareReduction(c *Call, l *layout, limit int) {
	// Ranks that disagree on the operation must still share a spine. Where that
	// spine would not keep rank order, the data has to go by a plan.
	s, me := &l.byHost, l.inOrder.me
	if !c.Op.commutes && s.order != nil {
		s, limit = &l.inOrder, 0
	}
	r.kernel = c.Op.kernel
	h := signature(c.Kind, len(c.Src), c.Root, c.Op.id^digest(c.SrcCounts, c.Elem))
	var blocks cuts
	if c.Kind == ReduceScatter {
		// The spine would carry every block, where a plan sends each to its own rank.
		blocks, limit = r.cut(c.Src, c.SrcCounts, c.Elem, s.n), min(limit, spineBytes)
	}
	if len(c.Src) <= limit {
		r.carry(h, len(c.Src))
		r.on.n = len(c.Src)
		if c.Kind == ReduceScatter {
			r.off.from = blocks.offset(me)
		}
		if c.Kind != Reduce || me == c.Root {
			r.off.n = len(c.Dst)
		}
		return
	}
	r.carry(h, 0)
	switch c.Kind {
	case Reduce:
		r.reduce(s, c, c.Root)
	case Allreduce:
		r.reduce(s, c, everyone)
	default:
		r.reduceScatter(s, c, &blocks)
	}
}

func (r *run) prepareAllgather(c *Call, l *layout, limit int) {
	me := l.inOrder.me
	blocks := r.cut(c.Dst, c.DstCounts, c.Elem, l.inOrder.n)
	h := signature(c.Kind, len(c.Dst), 0, digest(c.DstCounts, c.Elem))
	if b := len(c.Src); l.inOrder.n == 2 && c.DstCounts == nil && b <= limit {
		r.carrySwap(h, b, me, 0, 0)
		return
	}
	if len(c.Dst) <= limit {
		r.carryParts(h, len(c.Dst), c.Src, blocks.offset(me))
		r.off.n = len(c.Dst)
		return
	}
	r.carry(h, 0)
	own := c.Src
	if overlap(own, c.Dst) {
		own = blocks.block(c.Dst, me)
		r.copy(own, c.Src)
	}
	r.allgather(&l.byHost, c.Dst, &blocks, own)
}

func (r *run) prepareGather(c *Call, me, n, limit int) {
	b := len(c.Src)
	h := signature(c.Kind, b, c.Root, 0)
	if n == 2 && b <= limit {
		if r.carryFrom(h, b, me != c.Root); me == c.Root {
			r.stay, r.off = move{to: me * b, n: b}, move{to: (1 - me) * b, n: b}
		}
	} else if n*b <= limit {
		if r.carryParts(h, n*b, c.Src, me*b); me == c.Root {
			r.off.n = n * b
		}
	} else if r.carry(h, 0); relayed(n, b) {
		r.gatherTree(me, n, c.Root, c.Dst, c.Src)
	} else {
		r.gatherDirect(c, me, n)
	}
}

func (r *run) prepareScatter(c *Call, me, n, limit int) {
	b := len(c.Dst)
	h := signature(c.Kind, b, c.Root, 0)
	if n == 2 && b <= limit {
		if r.carryFrom(h, b, me == c.Root); me == c.Root {
			r.on.from, r.stay = (1-me)*b, move{from: me * b, n: b}
		} else {
			r.off.n = b
		}
	} else if n*b <= limit {
		r.carryFrom(h, n*b, me == c.Root)
		r.off = move{from: me * b, n: b}
	} else if r.carry(h, 0); relayed(n, b) {
		r.scatterTree(me, n, c.Root, c.Dst, c.Src)
	} else {
		r.scatterDirect(c, me, n)
	}
}

// gatherDirect returns root's blocks. Root moves its own first, and
// scatterDirect last, so that the buffers may overlap.
func (r *run) gatherDirect(c *Call, me, n int) (blocks cuts) {
	if me == c.Root {
		blocks = r.cut(c.Dst, c.DstCounts, c.Elem, n)
		r.copy(blocks.block(c.Dst, me), c.Src)
	}
	r.star(doRecv, me, c.Root, c.Dst, &blocks, c.Src)
	return blocks
}

func (r *run) scatterDirect(c *Call, me, n int) (blocks cuts) {
	if me == c.Root {
		blocks = r.cut(c.Src, c.SrcCounts, c.Elem, n)
	}
	r.star(doSend, me, c.Root, c.Src, &blocks, c.Dst)
	if me == c.Root {
		r.copy(c.Dst, blocks.block(c.Src, me))
	}
	return blocks
}

func (r *run) prepareAlltoall(c *Call, me, n, limit int) {
	b := len(c.Src) / n
	h := signature(c.Kind, b, 0, 0)
	switch {
	case n == 2 && b <= limit:
		r.carrySwap(h, b, me, (1-me)*b, me*b)
	case n*b <= limit/n:
		r.carryParts(h, n*n*b, c.Src, me*n*b)
		r.off, r.stride = move{from: me * b, n: b}, n*b
	case relayed(n, b):
		r.carry(h, 0)
		r.alltoallRelayed(me, n, c.Dst, c.Src)
	default:
		r.carry(h, 0)
		blocks := cuts{n: n, units: n, size: b}
		r.alltoall(me, c.Dst, &blocks, c.Src, &blocks)
	}
}

// prepareUneven serves the collectives whose counts no one rank can check. The
// spine adds up a hash of each block that is sent, less that of each block that
// is expected, and the sum must be zero.
func (r *run) prepareUneven(c *Call, me, n int) {
	var sent, expected cuts
	var sum uint64
	hash := func(from, to, size int) uint64 { return mix(mix(0, uint64(from)<<32|uint64(to)), uint64(size)) }
	switch c.Kind {
	case Gatherv:
		expected, sum = r.gatherDirect(c, me, n), hash(me, c.Root, len(c.Src))
	case Scatterv:
		sent, sum = r.scatterDirect(c, me, n), -hash(c.Root, me, len(c.Dst))
	default:
		sent, expected = r.cut(c.Src, c.SrcCounts, c.Elem, n), r.cut(c.Dst, c.DstCounts, c.Elem, n)
		r.alltoall(me, c.Dst, &expected, c.Src, &sent)
	}
	for to := range sent.n {
		sum += hash(me, to, len(sent.block(c.Src, to)))
	}
	for from := range expected.n {
		sum -= hash(from, me, len(expected.block(c.Dst, from)))
	}
	r.kernel = Builtin[uint64](Sum).kernel
	r.carry(signature(c.Kind, 0, c.Root, 0), 8)
	binary.NativeEndian.PutUint64(r.outbox[headerSize:], sum)
}

// verdict returns the error, if any, that the spine has ended with.
func (r *run) verdict() error {
	switch {
	case r.err != nil:
		return r.err
	case r.header.isFault():
		return r.header.err()
	case r.form.kind.uneven() && binary.NativeEndian.Uint64(r.value[headerSize:]) != 0:
		return fmt.Errorf("%w: a block's count differs between its sender and its receiver", ErrMismatch)
	}
	return nil
}
