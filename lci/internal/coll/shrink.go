package coll

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/proto"
)

// An agreement is one rank's part in choosing the survivors of a team.
//
// Each rank turns to the lowest that it has not found dead, and offers it its
// new id. A rank that has none below it leads: it hears from each higher one,
// and decides for those that made an offer. A leader may die when only some have
// its decision. So a rank answers every later question with the decision that it
// has, and a leader adopts any decision that it is told.
//
// The answers outlive the call, and the old team too. The messages therefore go
// through the world, under a tag of this agreement's own.
type agreement struct {
	team  *proto.Group
	world *proto.Channel
	tag   uint64
}

// A message of an agreement is empty if its rank has given up, an offer, or a
// decision: the world rank and id of each member.
const (
	offerSize  = 4
	memberSize = 8
)

// Shrink breaks the team, and makes a group of the ranks that are alive.
func (t *Team) Shrink(ctx context.Context) (*proto.Group, error) {
	t.fail(t.seq.Load()+1, ErrAbandoned)
	g, err := t.ch.Group.Runtime().NewGroup()
	if err != nil {
		return nil, fmt.Errorf("shrink: %w", err)
	}
	tag := mix(mix(mix(0, t.ch.Group.Name()), t.noticeTag()), t.shrinks.Add(1))
	a := agreement{t.ch.Group, t.ch.Device.World().Channel(), tag>>2 | proto.LastingTag}
	decision, leader, err := a.reach(ctx, binary.LittleEndian.AppendUint32(nil, g.ID()))
	me := a.world.Group.Rank()
	a.world.Route(a.tag, handlers.Route{Func: func(m handlers.Message) {
		if leader != m.Rank && leader != me { // those have had what they need
			a.world.Tell(cq.Send, m.Rank, a.tag, decision)
		}
	}})

	var world []int32
	var ids []uint32
	for member := range slices.Chunk(decision, memberSize) {
		world = append(world, int32(binary.LittleEndian.Uint32(member)))
		ids = append(ids, binary.LittleEndian.Uint32(member[4:]))
	}
	if err == nil && !slices.Contains(world, int32(me)) {
		err = errors.New("lci: the other ranks have lost touch with this one, and left it out")
	}
	if err != nil {
		_ = g.Free() // it is new, so this cannot fail
		return nil, fmt.Errorf("shrink: %w", err)
	}
	g.Define(world, ids)
	return g, nil
}

// reach returns the decision, and the world rank of the leader that gave it.
func (a *agreement) reach(ctx context.Context, offer []byte) (decision []byte, leader int, err error) {
	me, n := a.team.Rank(), a.team.Size()
	for rank := range me {
		leader = a.team.World(rank)
		a.world.Tell(cq.Send, leader, a.tag, offer)
		a.world.Tell(cq.PutB, leader, a.tag, nil)
		if decision, err = a.hear(ctx, leader); err != nil {
			return nil, -1, err
		} else if len(decision) > 0 {
			return decision, leader, nil
		}
	}
	// A rank that has a decision, or has given up, makes no offer: it is asked.
	for rank := me + 1; rank < n; rank++ {
		a.world.Tell(cq.PutB, a.team.World(rank), a.tag, nil)
	}
	var adopted []byte
	var waiting []int
	for rank := me; rank < n; rank++ {
		answer, peer := offer, a.team.World(rank)
		if rank != me {
			if answer, err = a.hear(ctx, peer); err != nil {
				return nil, -1, err
			}
		}
		if len(answer) == offerSize {
			decision = append(binary.LittleEndian.AppendUint32(decision, uint32(peer)), answer...)
			waiting = append(waiting, peer)
		} else if len(answer) >= memberSize {
			adopted = answer
		}
	}
	if adopted != nil {
		decision = adopted
	}
	for _, peer := range waiting[1:] {
		a.world.Tell(cq.Send, peer, a.tag, decision)
	}
	return decision, waiting[0], nil
}

// hear returns the next message of a world rank, which is empty if it is dead.
func (a *agreement) hear(ctx context.Context, peer int) ([]byte, error) {
	var status cq.Status
	err := a.world.Endpoint.Recv(ctx, cq.Recv, peer, a.tag, nil, []proto.Option{proto.Grow()}, &status)
	if _, dead := errors.AsType[*proto.PeerError](err); dead {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return status.Data, nil
}
