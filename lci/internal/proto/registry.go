package proto

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/lci/internal/wire"
)

// A registry finds a runtime's regions by handle and by address.
type registry struct {
	serial atomic.Uint64
	// scales has a bit for each scale that byPlace has ever held.
	scales atomic.Uint64

	mu       sync.RWMutex
	bySerial map[uint64]*Region // until they have ended
	byPlace  map[place][]*Region
	closed   bool
}

// A place is an aligned block of 1<<scale bytes. A region is filed under the
// block where it starts, at the least scale that is no shorter than it, so it
// reaches at most into the next block.
type place struct {
	scale int
	block uintptr
}

func placeOf(buf []byte) place {
	scale := bits.Len(uint(max(len(buf), 1) - 1))
	return place{scale, segment.Address(buf) >> scale}
}

func (t *registry) add(r *Region) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	if t.bySerial == nil {
		t.bySerial, t.byPlace = map[uint64]*Region{}, map[place][]*Region{}
	}
	t.bySerial[r.handle.Serial()] = r
	// One region serves as well as several that start together.
	if at := placeOf(r.buf); len(t.byPlace[at]) < 8 {
		t.byPlace[at] = append(t.byPlace[at], r)
		t.scales.Or(1 << at.scale)
	}
	return true
}

// remove keeps containing from finding r.
func (t *registry) remove(r *Region) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := placeOf(r.buf)
	if t.byPlace[at] = slices.DeleteFunc(t.byPlace[at], func(o *Region) bool { return o == r }); len(t.byPlace[at]) == 0 {
		delete(t.byPlace, at)
	}
}

// retire forgets a region that has ended.
func (t *registry) retire(r *Region) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.bySerial, r.handle.Serial())
}

// hold returns the region that h names, with a new user, or nil.
func (t *registry) hold(h *Handle) *Region {
	t.mu.RLock()
	r := t.bySerial[h.Serial()]
	t.mu.RUnlock()
	if r == nil || r.handle != *h || !r.hold() {
		return nil
	}
	return r
}

// containing returns a region that holds all of buf, or nil.
func (t *registry) containing(buf []byte, writable bool) *Region {
	least := placeOf(buf).scale
	scales := t.scales.Load() >> least << least
	if scales == 0 {
		return nil
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	start := segment.Address(buf)
	for ; scales != 0; scales &= scales - 1 {
		scale := bits.TrailingZeros64(scales)
		for back := range uintptr(2) {
			for _, r := range t.byPlace[place{scale, start>>scale - back}] {
				base := segment.Address(r.buf)
				if base <= start && start+uintptr(len(buf)) <= base+uintptr(len(r.buf)) && (!writable || r.handle.Is(wire.Writable)) {
					return r
				}
			}
		}
	}
	return nil
}

// close refuses new regions, and returns those that have not ended.
func (t *registry) close() []*Region {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return slices.SortedFunc(maps.Values(t.bySerial), func(a, b *Region) int { return cmp.Compare(a.handle.Serial(), b.handle.Serial()) })
}
