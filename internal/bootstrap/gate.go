package bootstrap

import (
	"context"
	"sync"
)

// A gate runs blocking calls one at a time, and lets their callers give up.
// The zero value is ready.
type gate struct {
	once sync.Once
	held chan struct{}
}

func (g *gate) slot() chan struct{} {
	g.once.Do(func() { g.held = make(chan struct{}, 1) })
	return g.held
}

func (g *gate) busy() bool { return len(g.slot()) > 0 }

// run returns f's error, or ctx's. In that case f may still be running, and
// the caller must not read what it writes.
func (g *gate) run(ctx context.Context, f func() error) error {
	select {
	case g.slot() <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		err := f()
		<-g.held
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
