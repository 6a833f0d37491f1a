package coll

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/golci/golci/lci/internal/proto"
)

// An entry is what a rank says when teams are made. A negative color joins none.
type entry struct {
	color, key int64
	id         uint32
	// order is a digest that must be equal on all ranks.
	order uint32
}

const entrySize = 24

// Split makes a group of the ranks with this one's color, in order of key and
// then of rank. With a negative color it returns nil.
func (t *Team) Split(ctx context.Context, color, key int) (*proto.Group, error) {
	return t.regroup(ctx, split, entry{color: int64(color), key: int64(key)})
}

// Local makes a group of the ranks on this host.
func (t *Team) Local(ctx context.Context) (*proto.Group, error) {
	return t.regroup(ctx, split, entry{color: int64(t.host() >> 1)})
}

// Reorder makes a group whose rank i is order[i] of this team.
func (t *Team) Reorder(ctx context.Context, order []int) (*proto.Group, error) {
	n := t.ch.Group.Size()
	sorted := slices.Compact(slices.Sorted(slices.Values(order)))
	if len(order) != n || len(sorted) != n || sorted[0] != 0 || sorted[n-1] != n-1 {
		return nil, t.refuse(ctx, reorder, fmt.Errorf("%w: the order is not a permutation of %d ranks", proto.ErrInvalid, n))
	}
	return t.regroup(ctx, reorder, entry{key: int64(slices.Index(order, t.ch.Group.Rank())), order: digest(order, 1)})
}

// refuse takes part in a collective only to make it fail on all ranks.
func (t *Team) refuse(ctx context.Context, kind Kind, why error) error {
	_ = t.Do(ctx, &Call{Kind: kind, Root: -1}) // why is the better error
	return fmt.Errorf("%v: %w", kind, why)
}

func (t *Team) regroup(ctx context.Context, kind Kind, mine entry) (made *proto.Group, err error) {
	g, err := t.ch.Group.Runtime().NewGroup()
	if err != nil {
		return nil, t.refuse(ctx, kind, err)
	}
	defer func() {
		if made == nil {
			_ = g.Free() // it is new, so this cannot fail
		}
	}()
	all := make([]byte, entrySize*t.ch.Group.Size())
	entries, me := view[entry](all), t.ch.Group.Rank()
	mine.id = g.ID()
	entries[me] = mine
	if err := t.Do(ctx, &Call{Kind: kind, Elem: entrySize, Dst: all, Src: all[entrySize*me:][:entrySize]}); err != nil {
		return nil, err
	}
	var members []int
	for rank, e := range entries {
		if e.order != entries[0].order {
			return nil, fmt.Errorf("%v: %w", kind, fault(onDigest, 0, rank).err())
		}
		if e.color == mine.color {
			members = append(members, rank)
		}
	}
	if mine.color < 0 {
		return nil, nil
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(entries[a].key, entries[b].key) })
	world, ids := make([]int32, len(members)), make([]uint32, len(members))
	for i, rank := range members {
		world[i], ids[i] = int32(t.ch.Group.World(rank)), entries[rank].id
	}
	g.Define(world, ids)
	return g, nil
}
