package simtest

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/server/sim"
)

const (
	smallestBudget = 64 << 10
	// maxPutMD is each rank's limit, and refusedSize the one size below it that
	// the allocator refuses.
	maxPutMD    = 400 << 10
	refusedSize = 70001
)

// A world is one job and its model. Its lock is held at all times, except
// during calls into the library, whose callbacks take it again.
type world struct {
	plan
	mu    sync.Mutex
	rng   *rand.Rand
	job   *sim.Job // nil on real servers
	ranks []*rank
	// victim is the rank, if any, that died or closed while the others went on.
	victim *rank

	ops     []*op
	streams []*stream
	byName  map[streamName]*stream
	regions []*region
	arena   arena

	steps   int
	nested  bool // a rank is stepping within another's blocking call
	over    bool
	failure error
	history uint64 // a digest of all events
	seen    coverage
}

// coverage counts the outcomes that runs have met, by name.
type coverage map[string]int

// A rank is one runtime and the program that uses it.
type rank struct {
	*world
	id      int
	rt      *lci.Runtime
	devices []*lci.Team
	second  *lci.Device
	left    int // actions

	completions *cq.Queue
	incoming    []*cq.Queue // by device
	receives    []*op       // may be pending
	draining    *op
	kept        []keptPacket
	// unheard says that only Flush or Close would tell of some post's failure.
	unheard      bool
	toldOfVictim bool
	lateHandler  bool

	closingSecond bool
	blocked       bool
	patience      int // steps until giveUp
	giveUp        func()

	gone, killed, closed bool
	closeErr             error
}

// call runs f, which calls the library.
func (w *world) call(f func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	f()
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

// soon reports whether done comes true. Outside lockstep, that may take a
// function which the library is still running on another goroutine.
func (w *world) soon(done func() bool) bool {
	for start := time.Now(); !done(); w.call(func() { time.Sleep(200 * time.Microsecond) }) {
		if w.lockstep || w.failure != nil || time.Since(start) > maxTime {
			return false
		}
	}
	return true
}

// note records an event.
func (w *world) note(o *op, event string, n int) {
	w.seen[event]++
	w.history = (w.history ^ uint64(w.steps)<<40 ^ uint64(o.id)<<20 ^ uint64(n+len(event))) * 0x9e3779b97f4a7c15
	if *showSteps {
		fmt.Printf("%6d  %v: %s %d\n", w.steps, o, event, n)
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

// anySize favors the sizes at which the protocol changes its ways.
func (w *world) anySize() int {
	switch n := w.rng.IntN(40); {
	case n < 3:
		return 0
	case n < 16:
		return w.rng.IntN(100)
	case n < 26:
		return w.scale>>w.rng.IntN(3) + 2 - w.rng.IntN(pick(w.rng, 5, 70))
	case n < 39:
		return w.rng.IntN(4 * w.scale)
	}
	return w.rng.IntN(max(smallestBudget+10<<10, 6*w.scale))
}

var noise = func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
}()

// contents returns the first n bytes of the data of the operation with this id.
func contents(id, n int) []byte { return noise[id*41%(1<<19):][:n] }

func checksum(b []byte) uint32 { return crc32.ChecksumIEEE(b) }

// An arena holds all buffers of a run, unaligned and with gaps between them.
// Each is wiped when the library gives it back, so a byte that is not zero in
// the end was written out of bounds or too late.
type arena struct{ blocks [][]byte }

const blockSize = 1 << 20

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

func (a *arena) alloc(n int) []byte {
	const gap = 11
	if len(a.blocks) == 0 || len(a.blocks[len(a.blocks)-1])+n+gap > blockSize {
		a.blocks = append(a.blocks, blocks.Get().(*[blockSize]byte)[:0])
	}
	last := &a.blocks[len(a.blocks)-1]
	start := len(*last)
	*last = (*last)[:start+n+gap]
	return (*last)[start : start+n : start+n]
}

// free reports whether all buffers were left alone.
func (a *arena) free() (clean bool) {
	for _, b := range a.blocks {
		if bytes.Count(b, []byte{0}) != len(b) {
			return false
		}
		blocks.Put((*[blockSize]byte)(b[:blockSize]))
	}
	return true
}
