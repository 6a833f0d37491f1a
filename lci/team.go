package lci

import (
	"context"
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

// On returns the same team on another device of its runtime. It panics if d is
// of another runtime.
func (t *Team) On(d *Device) *Team { return &Team{ep: t.ep.On(d.ep.Device)} }

// Progress advances the team's device once, runs the handlers that are due, and
// reports whether it did anything. Only manual progress needs it.
func (t *Team) Progress() bool { return t.ep.Device.Progress() }

// ProgressUntil drives the team's device until done reports true, ctx ends or
// the device is closed. It sleeps while the device is idle. It asks done after
// each of the device's completions and handlers, and otherwise every 10 ms.
// The device stands still meanwhile, so done must not wait for anything.
func (t *Team) ProgressUntil(ctx context.Context, done func() bool) error {
	return t.ep.Device.ProgressUntil(ctx, done)
}

// Message is an active message, as a handler sees it: see [handlers.Message].
type Message = handlers.Message

// HandleFunc makes fn the handler of the team's active messages with tag, and nil
// removes it. These tags are apart from those of sends. A message whose tag has
// neither handler nor queue waits for one.
//
// Called on device 0, as with Runtime.HandleFunc, it serves all devices. Called on
// another, it serves that one and takes precedence there.
//
// A handler may run on any goroutine that is waiting in the library, so it must
// not need a lock that is held across such a wait.
func (t *Team) HandleFunc(tag uint64, fn handlers.Func) { t.ep.Route(tag, handlers.Route{Func: fn}) }

// HandleQueue is [Team.HandleFunc] with a queue in place of a function. Whoever
// pops a status owns its data, and releases its packet.
func (t *Team) HandleQueue(tag uint64, q *cq.Queue) { t.ep.Route(tag, handlers.Route{Queue: q}) }
