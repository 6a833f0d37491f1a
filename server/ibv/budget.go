//go:build ibv && linux && cgo

package ibv

import "fmt"

// A budget keeps the completion queue from overrunning. Any request may yield a
// completion, since a failure reports even those that are not signalled. Each
// connection owns a few entries, so that stalled ones starve nobody, and
// borrows beyond that.
type budget struct {
	own          int
	shared, lent int
}

const (
	// minOwn lets a write and its fence follow requests that are not signalled.
	minOwn = 4
	maxOwn = 16
	// ownedEntries is the size above which a large job's connections own less.
	ownedEntries = 16 << 10
	maxShared    = 1024
)

// newBudget divides at most limit entries.
func newBudget(peers, limit int) (budget, error) {
	own := min(max(min(ownedEntries, limit/2)/peers, minOwn), maxOwn)
	if own*peers > limit {
		return budget{}, fmt.Errorf("the device's completion queue is too small for %d peers", peers)
	}
	return budget{own: own, shared: min(maxShared, (sendDepth-own)*peers, limit-own*peers)}, nil
}

func (b *budget) total(peers int) int { return b.own*peers + b.shared }

// borrowed returns what a connection with n requests posted has borrowed.
func (b *budget) borrowed(n int) int { return max(n-b.own, 0) }

// allows reports whether a connection may go from n posted requests to m.
func (b *budget) allows(n, m int) bool {
	return m <= sendDepth && b.lent+b.borrowed(m)-b.borrowed(n) <= b.shared
}

// move records that it has.
func (b *budget) move(n, m int) { b.lent += b.borrowed(m) - b.borrowed(n) }

// maxQuiet is the longest run of requests that may end a send queue without a
// signal. It leaves room for two more, so a connection that lacks room always
// has a completion coming.
func (b *budget) maxQuiet() int { return b.own - 2 }
