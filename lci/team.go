package lci

import (
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/coll"
	"github.com/golci/golci/lci/internal/proto"
)

// A Team is an ordered set of ranks, as reached through one device. All
// communication goes through one: a [Runtime] is the team of all ranks on
// device 0, and a [Device] is the same team on that device.
//
// Messages match only within their team and device, so teams never see each
// other's traffic. A Team is safe for concurrent use unless its device has a
// single owner.
type Team struct {
	ep proto.Endpoint
	// coll caches the state of the team's collectives.
	coll atomic.Pointer[coll.Team]
}

// Rank returns this process's rank in the team.
func (t *Team) Rank() int { return t.ep.Group.Rank() }

// Size returns the number of ranks in the team.
func (t *Team) Size() int { return t.ep.Group.Size() }

// WorldRank returns the rank in the runtime of a rank in the team, or -1 if
// the team has no such rank.
func (t *Team) WorldRank(rank int) int { return t.ep.Group.World(rank) }

// On returns the same team on another device of its runtime.
func (t *Team) On(d *Device) *Team { return &Team{ep: t.ep.On(d.ep.Device)} }

// Message is an active message, as a handler sees it.
type Message = handlers.Message

// Handle makes fn the handler of the team's active messages with tag, and nil
// removes it. These tags are apart from those of sends. A message whose tag has
// neither handler nor queue waits for one.
//
// Called on device 0, as with Runtime.Handle, it serves all devices. Called on
// another, it serves that one and takes precedence there.
//
// A handler may run on any goroutine that is waiting in the library, so it must
// not need a lock that is held across such a wait.
func (t *Team) Handle(tag uint64, fn handlers.Func) { t.ep.Route(tag, handlers.Route{Func: fn}) }

// HandleQueue is [Team.Handle] with a queue in place of a function. Whoever
// pops a status owns its data, and releases its packet.
func (t *Team) HandleQueue(tag uint64, q *cq.Queue) { t.ep.Route(tag, handlers.Route{Queue: q}) }
