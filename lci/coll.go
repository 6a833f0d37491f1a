package lci

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/coll"
	"github.com/golci/golci/lci/internal/proto"
)

// The failures of collectives, for [errors.Is].
var (
	// ErrMismatch is the error of a collective whose ranks disagree, or to which
	// another rank gave bad arguments. Every rank gets an error, no buffer has
	// changed, and the team stays usable.
	ErrMismatch = coll.ErrMismatch
	// ErrAbandoned is the cause in a [PeerError] when the rank has given up the
	// team's collectives: its context ended, or it called [Team.Shrink].
	ErrAbandoned = coll.ErrAbandoned
)

// A Collective describes one rank's part in an operation of a whole team, for
// [Team.Do] or [Team.PostCollective]. It is a plain value that may be used
// again. Its destination and source may overlap in any way, so every collective
// works in place. Counts are in elements, one for each rank, and the blocks that
// they measure lie end to end in rank order.
//
// The functions that make one, or its [Op], panic as [Bytes] does if T holds pointers.
type Collective struct{ call coll.Call }

// Do runs a collective and waits for this rank's part to end. All ranks start
// the collectives of a team and device in the same order, and none ends before
// all have started it.
//
// If a rank dies or its ctx ends, the collective fails on the ranks that still
// need it with a [PeerError] that names it, and so do all later ones of the team
// on this device. [Team.Shrink] makes a team that works again. Whatever the
// outcome, nothing touches the buffers after Do returns.
func (t *Team) Do(ctx context.Context, op Collective) error {
	return t.collectives().Do(ctx, &op.call)
}

// PostCollective is [Team.Do] without waiting. Unless it returns an error, the
// collective is [Posted]: its buffers and counts are the library's until c gets
// its one signal. Several may be under way at once, and end in any order.
//
// [WithValue] applies, and [Queued] and [AlwaysSignal] are implied. The call
// fails, having started nothing, only for another option, a nil c or a closed
// team. Every other error comes in the signal.
func (t *Team) PostCollective(op Collective, c cq.Completion, opts ...Option) error {
	value, err := proto.ValueOf(opts)
	if err != nil {
		return err
	}
	return t.collectives().Post(&op.call, c, value)
}

// Barrier is short for t.Do(ctx, [Barrier]()).
func (t *Team) Barrier(ctx context.Context) error {
	return t.collectives().Do(ctx, &coll.Call{Kind: coll.Barrier})
}

func (t *Team) collectives() *coll.Team {
	c := t.coll.Load()
	if c == nil {
		c = coll.Of(t.ep)
		t.coll.Store(c)
	}
	return c
}

// Barrier moves no data: it only ends once all ranks have started it.
func Barrier() Collective { return Collective{coll.Call{Kind: coll.Barrier}} }

// Broadcast copies root's buf into that of every other rank.
func Broadcast[T any](buf []T, root int) (c Collective) {
	c.describe(coll.Broadcast, plainSize[T](), coll.Bytes(buf), coll.Bytes(buf))
	c.call.Root = root
	return c
}

// Reduce combines the src of all ranks, element by element, into root's dst.
// Other ranks' dst is ignored.
func Reduce[T any](dst, src []T, op Op[T], root int) (c Collective) {
	c.describe(coll.Reduce, coll.SizeOf[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.Op, c.call.Root = op.op, root
	return c
}

// Allreduce is [Reduce] into every rank's dst. All get the same bits.
func Allreduce[T any](dst, src []T, op Op[T]) (c Collective) {
	c.describe(coll.Allreduce, coll.SizeOf[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.Op = op.op
	return c
}

// ReduceScatter is [Reduce] with the result cut into equal blocks, of which
// rank i gets the ith in dst.
func ReduceScatter[T any](dst, src []T, op Op[T]) Collective {
	return ReduceScatterv(dst, src, nil, op)
}

// ReduceScatterv is [ReduceScatter] with blocks of the given counts, which are
// the same on all ranks.
func ReduceScatterv[T any](dst, src []T, counts []int, op Op[T]) (c Collective) {
	c.describe(coll.ReduceScatter, coll.SizeOf[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.Op, c.call.SrcCounts = op.op, counts
	return c
}

// Gather puts the src of rank i, all equally long, in the ith block of root's
// dst. Other ranks' dst is ignored.
func Gather[T any](dst, src []T, root int) (c Collective) {
	c.describe(coll.Gather, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.Root = root
	return c
}

// Gatherv is [Gather] with blocks of the given counts, which only root needs.
func Gatherv[T any](dst []T, counts []int, src []T, root int) (c Collective) {
	c.describe(coll.Gatherv, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.DstCounts, c.call.Root = counts, root
	return c
}

// Scatter cuts root's src into equal blocks, and puts the ith in the dst of
// rank i. Other ranks' src is ignored.
func Scatter[T any](dst, src []T, root int) (c Collective) {
	c.describe(coll.Scatter, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.Root = root
	return c
}

// Scatterv is [Scatter] with blocks of the given counts, which only root needs.
func Scatterv[T any](dst, src []T, counts []int, root int) (c Collective) {
	c.describe(coll.Scatterv, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.SrcCounts, c.call.Root = counts, root
	return c
}

// Allgather is [Gather] into every rank's dst.
func Allgather[T any](dst, src []T) Collective { return Allgatherv(dst, nil, src) }

// Allgatherv is [Allgather] with blocks of the given counts, which are the same
// on all ranks.
func Allgatherv[T any](dst []T, counts []int, src []T) (c Collective) {
	c.describe(coll.Allgather, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.DstCounts = counts
	return c
}

// Alltoall cuts src and dst into equal blocks, and puts block j of the src of
// rank i in block i of the dst of rank j.
func Alltoall[T any](dst, src []T) (c Collective) {
	c.describe(coll.Alltoall, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	return c
}

// Alltoallv is [Alltoall] with blocks of the given counts: srcCounts[j] on rank
// i equals dstCounts[i] on rank j.
func Alltoallv[T any](dst []T, dstCounts []int, src []T, srcCounts []int) (c Collective) {
	c.describe(coll.Alltoallv, plainSize[T](), coll.Bytes(dst), coll.Bytes(src))
	c.call.DstCounts, c.call.SrcCounts = dstCounts, srcCounts
	return c
}

// describe fills c in place, since copies of it show in a small collective's time.
func (c *Collective) describe(kind coll.Kind, elem int, dst, src []byte) {
	c.call.Kind, c.call.Elem, c.call.Dst, c.call.Src = kind, elem, dst, src
}
