package cq

import "sync"

// A Chan delivers statuses on a Go channel, for use in select. A full channel
// never holds a device up: the overflow waits, in order, on a goroutine that
// ends when the channel has taken it all.
//
// Receiving from a channel does not drive progress, so with manual progress
// something else must.
type Chan struct {
	// C carries the statuses. It is never closed.
	C <-chan Status

	c        chan Status
	mu       sync.Mutex
	spilling bool
	overflow Queue
}

// NewChan returns a Chan whose channel buffers size statuses.
func NewChan(size int) *Chan {
	c := make(chan Status, size)
	return &Chan{C: c, c: c}
}

// Signal sends s on the channel, without blocking.
func (c *Chan) Signal(s Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.spilling {
		select {
		case c.c <- s:
			return
		default:
		}
		c.spilling = true
		go c.spill()
	}
	c.overflow.Signal(s)
}

func (c *Chan) spill() {
	for {
		c.mu.Lock()
		s, ok := c.overflow.Pop()
		c.spilling = ok
		c.mu.Unlock()
		if !ok {
			return
		}
		c.c <- s
	}
}
