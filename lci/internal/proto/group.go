package proto

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/wire"
)

// A matching space is a group's ID, doubled, plus one for its collectives.
const maxGroup = wire.MaxArg >> 1

// A Group is the membership of a team. Each member picks its own ID for the
// group, and is sent frames under that one, so making a group needs no
// agreement and any number can be made at once.
type Group struct {
	rt         *Runtime
	id         uint32
	rank, size int
	// world and ids are by rank in the group, and index is their inverse. All
	// are nil in the world group, whose ID is 0 everywhere.
	world []int32
	ids   []uint32
	index map[int32]int32
	freed atomic.Bool

	mu     sync.Mutex
	routes map[routeScope]*handlers.Table
	state  map[int]any
}

// A routeScope is a matching space on a device; device 0 stands for all.
type routeScope struct {
	space  uint32
	device int
}

// NewGroup reserves an ID. Messages for it wait until it is defined and used.
func (rt *Runtime) NewGroup() (*Group, error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if len(rt.groups) > maxGroup {
		return nil, fmt.Errorf("lci: the limit of %d teams is reached: close some", maxGroup)
	}
	for rt.groups[rt.lastGroup] != nil {
		rt.lastGroup = rt.lastGroup%maxGroup + 1
	}
	g := &Group{rt: rt, id: rt.lastGroup}
	rt.groups[g.id] = g
	rt.lastGroup = rt.lastGroup%maxGroup + 1 // late frames must not meet a new group
	return g, nil
}

// group returns the group of a matching space, or nil if it was freed.
func (rt *Runtime) group(space uint32) *Group {
	if space>>1 == 0 {
		return rt.world
	}
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	return rt.groups[space>>1]
}

// Define gives g its members' world ranks and IDs, and keeps both slices.
func (g *Group) Define(world []int32, ids []uint32) {
	g.world, g.ids, g.size = world, ids, len(world)
	g.index = make(map[int32]int32, len(world))
	for rank, w := range world {
		g.index[w] = int32(rank)
	}
	g.rank = g.rankOf(int32(g.rt.rank))
}

// Free ends g's pending receives and drops its messages, now and later. The
// world group cannot be freed.
func (g *Group) Free() error {
	if g.id == 0 {
		return invalid("the team of all ranks closes only with its runtime")
	}
	if g.freed.Swap(true) {
		return errTeamFreed
	}
	g.rt.mu.Lock()
	delete(g.rt.groups, g.id)
	g.rt.mu.Unlock()
	g.rt.routeVersion.Add(1)
	for _, d := range g.rt.all() {
		d.mail(func() { d.purge(func(space uint32) bool { return space>>1 == g.id }, errTeamFreed, wire.TeamFreed) })
	}
	return nil
}

// Runtime returns the runtime of g.
func (g *Group) Runtime() *Runtime { return g.rt }

// ID returns this rank's name for g.
func (g *Group) ID() uint32 { return g.id }

// Rank returns this process's rank in g.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of members.
func (g *Group) Size() int { return g.size }

// World returns the world rank of a member, or -1.
func (g *Group) World(rank int) int {
	if uint(rank) >= uint(g.size) {
		return -1
	}
	if g.world == nil {
		return rank
	}
	return int(g.world[rank])
}

// rankOf returns the rank in g of a world rank, or -1.
func (g *Group) rankOf(world int32) int {
	if g.index == nil {
		return int(world)
	}
	if rank, ok := g.index[world]; ok {
		return int(rank)
	}
	return -1
}

// State returns the caller's own value for g on a device, made on first use.
func (g *Group) State(device int, create func() any) any {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state[device] == nil {
		if g.state == nil {
			g.state = map[int]any{}
		}
		g.state[device] = create()
	}
	return g.state[device]
}

func (g *Group) setRoute(scope routeScope, tag uint64, r handlers.Route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.routes[scope] == nil {
		if g.routes == nil {
			g.routes = map[routeScope]*handlers.Table{}
		}
		g.routes[scope] = new(handlers.Table)
	}
	g.routes[scope].Set(tag, r)
}

func (g *Group) route(scope routeScope, tag uint64) (r handlers.Route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, device := range [...]int{scope.device, 0} {
		if table := g.routes[routeScope{scope.space, device}]; table != nil && r.IsZero() {
			r = table.Lookup(tag)
		}
	}
	return r
}

// bindQueues has those who wait for the queues that serve all devices drive d,
// which is new.
func (rt *Runtime) bindQueues(d *Device) {
	rt.mu.RLock()
	groups := slices.Collect(maps.Values(rt.groups))
	rt.mu.RUnlock()
	for _, g := range groups {
		g.mu.Lock()
		table := g.routes[routeScope{g.id << 1, 0}]
		g.mu.Unlock()
		if table != nil {
			for _, q := range table.Queues() {
				d.Bind(q)
			}
		}
	}
}
