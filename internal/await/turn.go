package await

import (
	"runtime"
	"sync/atomic"

	"github.com/golci/golci/internal/goroutine"
)

// localTurns is well within the 256 goroutines that the run queue of one of
// Go's processors holds. A queue that overflows no longer serves them in turn.
const localTurns = 192

// A processor is what is known of one of Go's processors.
type processor struct {
	// rivals counts the waiters that yielded or were woken here, and have not run
	// since. It decides only how others wait, never whether they are woken.
	rivals atomic.Int32
	_      [124]byte
}

var processors [256]processor

// spread says that a waiter has yielded or been woken on a processor other than
// the first. Until then, as in a rank that is bound to one core, nobody needs to
// ask the runtime where they run.
var spread atomic.Bool

// near returns the processor whose rivals the caller heeds.
func near() *processor {
	if spread.Load() {
		return here()
	}
	return &processors[0]
}

func here() *processor {
	id := goroutine.Processor()
	if id != 0 && !spread.Load() {
		spread.Store(true)
	}
	return &processors[uint8(id)]
}

// rivals returns the number of waiters that the caller keeps from running.
func rivals() int { return int(near().rivals.Load()) }

// Turn lets the waiters run that the caller keeps from it, if there are any.
// That costs a third of parking and being woken, and where many goroutines
// exchange messages, the caller's has usually come by its next turn.
func Turn() {
	p := near()
	if p.rivals.Load() == 0 {
		return
	}
	if p.rivals.Add(1) < localTurns {
		goyield()
	} else {
		queueUp()
	}
	p.rivals.Add(-1)
}

// line mirrors Go's global run queue, whose goroutines have dropped out of cache
// by their turn. A wrong or torn entry costs only a useless prefetch.
var line struct {
	tickets atomic.Uint32
	places  [1 << 15]goroutine.Place
}

// queueUp yields on the global run queue, and then prefetches a goroutine that
// is a little behind the caller.
//
//go:norace
func queueUp() {
	const size, behind = uint32(len(line.places)), 3
	ticket := line.tickets.Add(1)
	line.places[ticket%size] = goroutine.Here()
	runtime.Gosched()
	goroutine.Prefetch(line.places[(ticket+behind)%size])
}

// yield makes the caller a rival of those whom it lets run.
func (p *processor) yield(how func()) {
	p.rivals.Add(1)
	how()
	p.rivals.Add(-1)
}

// StandAside lets other goroutines run, for a caller that polls on their behalf
// and so is nobody's rival.
func StandAside() { goyield() }
