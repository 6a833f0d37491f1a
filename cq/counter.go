package cq

import (
	"context"
	"sync/atomic"

	"github.com/golci/golci/internal/await"
)

// A Counter counts signals and keeps only the first error. It releases any
// packet that a status carries. The zero Counter is ready for use.
type Counter struct {
	hook
	count atomic.Uint64
	err   atomic.Pointer[error]
}

// Signal adds one to the count.
func (c *Counter) Signal(s Status) {
	if s.Err != nil {
		err := s.Err
		c.err.CompareAndSwap(nil, &err)
	}
	_ = s.Packet.Release() // most statuses have none
	c.Add(1)
}

// Add counts n signals of success.
func (c *Counter) Add(n uint64) {
	c.count.Add(n)
	await.Of(c).WakeAll()
}

// Count returns the number of signals so far. It makes no progress.
func (c *Counter) Count() uint64 { return c.count.Load() }

// Err returns the first error that was signalled.
func (c *Counter) Err() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Wait waits until the count is at least n, and returns [Counter.Err], or
// until ctx ends, and returns its error.
func (c *Counter) Wait(ctx context.Context, n uint64) error {
	if err := await.Of(c).Wait(ctx, func() bool { return c.count.Load() >= n }); err != nil {
		return err
	}
	return c.Err()
}
