package lci

import (
	"context"

	"github.com/golci/golci/lci/internal/proto"
)

// Split is a collective that returns the team of the ranks that give the same
// color, ordered by key and then by their rank here. A rank that gives a
// negative color joins no team, and gets nil.
func (t *Team) Split(ctx context.Context, color, key int) (*Team, error) {
	return t.derive(t.collectives().Split(ctx, color, key))
}

// Dup is a collective that returns a team of the same ranks in the same order,
// with traffic, handlers and collectives of its own.
func (t *Team) Dup(ctx context.Context) (*Team, error) { return t.Split(ctx, 0, 0) }

// Reorder is a collective that returns the team whose rank i is rank order[i]
// here. All ranks give the same permutation.
func (t *Team) Reorder(ctx context.Context, order []int) (*Team, error) {
	return t.derive(t.collectives().Reorder(ctx, order))
}

// Local is a collective that returns the team of the ranks on this host, which
// are those that can share memory with this one.
func (t *Team) Local(ctx context.Context) (*Team, error) {
	return t.derive(t.collectives().Local(ctx))
}

// Shrink returns the team of the ranks that have neither died nor closed, in
// their old order. Each of them must call it, whichever collectives it has seen
// fail; those of t on this device fail from now on, on every rank.
//
// All survivors get the same team, even if more ranks die meanwhile. Such a rank
// may still be in it: its first collective then fails, and it is shrunk in turn.
// The same goes for a rank whose own Shrink fails, once it closes.
func (t *Team) Shrink(ctx context.Context) (*Team, error) {
	return t.derive(t.collectives().Shrink(ctx))
}

// Close ends this rank's use of a team, on all devices. It is not collective.
// The team of all ranks ends only with its runtime.
func (t *Team) Close() error { return t.ep.Group.Free() }

func (t *Team) derive(g *proto.Group, err error) (*Team, error) {
	if g == nil {
		return nil, err
	}
	return &Team{ep: t.ep.With(g)}, nil
}
