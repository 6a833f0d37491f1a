package cq

import (
	"context"
	"sync/atomic"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/biased"
	"github.com/golci/golci/internal/fastmem"
)

// statusSize is about what a queued Status takes besides its data.
const statusSize = 256

// keptSlots is the size above which an empty ring is freed.
const keptSlots = 1 << 14

// A Queue keeps statuses in order of completion, for any number of producers
// and consumers. It grows as needed. The zero Queue is ready for use.
type Queue struct {
	hook
	// filled is 1 while head != tail. Read without mu it may be late, so a
	// goroutine that is about to park does not trust it.
	filled atomic.Uint64

	mu         biased.Mutex
	ring       []Status // a power of two long
	head, tail uint
	// held is the memory of the active messages in the ring. When a device
	// finds it too large, resume is the level at which the device is told.
	held, resume int
}

// New returns an empty queue.
func New() *Queue { return new(Queue) }

// Signal adds s to the queue.
func (q *Queue) Signal(s Status) { q.SignalBatch([]Status{s}) }

// SignalBatch adds statuses to the queue, in order and under one lock.
func (q *Queue) SignalBatch(statuses []Status) {
	if len(statuses) == 0 {
		return
	}
	q.mu.Lock()
	if q.head == q.tail {
		fastmem.Publish(&q.filled, 1)
	}
	for int(q.tail-q.head)+len(statuses) > len(q.ring) {
		q.grow()
	}
	for rest := statuses; len(rest) > 0; {
		moved := copy(q.ring[q.tail&uint(len(q.ring)-1):], rest)
		q.tail += uint(moved)
		rest = rest[moved:]
	}
	for i := range statuses {
		if s := &statuses[i]; s.Kind >= IncomingB {
			q.held += s.footprint()
		}
	}
	q.mu.Unlock()
	for n := len(statuses); n > 0 && await.Of(q).WakeOne(); {
		n--
	}
}

func (s *Status) footprint() int { return statusSize + max(s.Len, cap(s.Data)) }

func (q *Queue) grow() {
	ring := make([]Status, max(2*len(q.ring), 16))
	for i := q.head; i != q.tail; i++ {
		ring[i&uint(len(ring)-1)] = q.ring[i&uint(len(q.ring)-1)]
	}
	q.ring = ring
}

// Full reports whether the active messages in the queue take limit bytes or
// more. Devices ask before they add one; after a true answer they hold further
// messages back until half of that has been popped.
func (q *Queue) Full(limit int) bool {
	q.mu.Lock()
	full := q.held >= limit
	if full {
		q.resume = max(q.resume, limit/2+1)
	}
	q.mu.Unlock()
	return full
}

// Len returns the number of statuses in the queue.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return int(q.tail - q.head)
}

// Pop removes the oldest status, if there is one. It makes no progress.
func (q *Queue) Pop() (Status, bool) {
	var one [1]Status
	n := q.PopBatch(one[:])
	return one[0], n == 1
}

// PopBatch moves up to len(dst) statuses into dst and returns how many. It
// makes no progress.
func (q *Queue) PopBatch(dst []Status) int {
	if q.filled.Load() == 0 && !await.Of(q).HasSleepers() {
		return 0
	}
	q.mu.Lock()
	n := min(len(dst), int(q.tail-q.head))
	for rest := dst[:n]; len(rest) > 0; {
		from := q.ring[q.head&uint(len(q.ring)-1):]
		moved := copy(rest, from)
		clear(from[:moved])
		q.head += uint(moved)
		rest = rest[moved:]
	}
	for i := 0; q.held > 0 && i < n; i++ {
		if dst[i].Kind >= IncomingB {
			q.held -= dst[i].footprint()
		}
	}
	if q.head == q.tail {
		q.head, q.tail = 0, 0 // reuse the slots that are in cache
		fastmem.Publish(&q.filled, 0)
		if len(q.ring) > keptSlots {
			q.ring = nil
		}
	}
	drained := q.held < q.resume
	if drained {
		q.resume = 0
	}
	q.mu.Unlock()
	if drained {
		await.Of(q).Drained()
	}
	return n
}

// Wait removes the oldest status, waiting for one until ctx ends. The error is
// ctx's; the operation's own is in the status.
func (q *Queue) Wait(ctx context.Context) (Status, error) {
	var one [1]Status
	_, err := q.WaitBatch(ctx, one[:])
	return one[0], err
}

// WaitBatch is [Queue.PopBatch], but waits for at least one status until ctx
// ends. With an empty dst it returns at once.
func (q *Queue) WaitBatch(ctx context.Context, dst []Status) (n int, err error) {
	if len(dst) == 0 {
		return 0, nil
	}
	err = await.Of(q).Wait(ctx, func() bool {
		n = q.PopBatch(dst)
		return n > 0
	})
	return n, err
}
