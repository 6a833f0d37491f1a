package shm

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// A run has as many reads as move runBytes, within these bounds. Its first
	// third fills the caches.
	runBytes, minRun, maxRun = 16 << 20, 6, 18
	// The rest after two runs grows for as long as the choice holds, and faster
	// after a clear lead. The first is short, since runs on a new ring mislead.
	minRest, maxRest, clearLead = maxOpen, 4096, 1.25
	// Relaying is chosen even if it takes this many times as long, since the
	// programs then do not have to fetch their buffers back.
	relayBonus, mappedRelayBonus = 1.2, 1.6
)

// A way chooses whether the reads of one kind are relayed. Now and then it times
// a run of them done as chosen, and then a run done otherwise.
type way struct {
	kind  kind
	relay bool
	// begun counts the reads of this round, and timed those of its runs that are over.
	begun, timed    int
	run, rest       int
	direct, relayed struct{ bytes, time float64 }
}

// A kind is what, besides the host, decides how a read is best done.
type kind struct {
	// scale rises by one as the size does fourfold.
	scale            uint8
	mapped, peerBusy bool
}

// wayFor returns the way of a read of n bytes.
func (c *conn) wayFor(n int, mapped, peerBusy bool) *way {
	k := kind{uint8(bits.Len(uint(n)) / 2), mapped, peerBusy}
	i := slices.IndexFunc(c.ways, func(w *way) bool { return w.kind == k })
	if i < 0 {
		i, c.ways = len(c.ways), append(c.ways, &way{kind: k, run: min(max(runBytes/n, minRun), maxRun)})
	}
	return c.ways[i]
}

// next says how to do the next read, and whether to report it to done.
func (w *way) next() (relay, timed bool) {
	if w.begun >= 2*w.run+max(w.rest, minRest) {
		*w = way{kind: w.kind, relay: w.relay, run: w.run, rest: w.rest}
	}
	i := w.begun
	w.begun++
	return w.relay != (i/w.run == 1), i < 2*w.run && i%w.run >= w.run/3
}

func (w *way) done(relayed bool, n int, took time.Duration) {
	run := &w.direct
	if relayed {
		run = &w.relayed
	}
	run.bytes += float64(n)
	run.time += float64(took)
	if w.timed++; w.timed != 2*(w.run-w.run/3) {
		return
	}
	bonus := relayBonus
	if w.kind.mapped {
		bonus = mappedRelayBonus
	}
	ratio := w.relayed.time * w.direct.bytes / (bonus * w.direct.time * w.relayed.bytes)
	switch relay := ratio < 1; {
	case relay != w.relay:
		w.relay, w.rest = relay, minRest
	case max(ratio, 1/ratio) > clearLead:
		w.rest = min(max(16*w.rest, minRest), maxRest)
	default:
		w.rest = min(max(4*w.rest, minRest), maxRest)
	}
}
