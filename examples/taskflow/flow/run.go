package flow

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/golci/golci/examples/taskflow/engine"
	"github.com/golci/golci/lci"
)

// A block's owner offers it, and the reader pulls it with a get, whose remote
// callback tells the owner that the block may change again.
const (
	tagOffer = iota
	tagPulled
)

// A note is the message of either tag.
type note struct {
	Move   int
	Source lci.Handle
}

// run is the state of a running graph. Only callbacks change nodes.
type run struct {
	ended   int
	cores   chan struct{}
	workers sync.WaitGroup
}

// Run is a collective that runs the tasks, up to workers at a time on this
// rank. After an error the other ranks cannot finish, so the job should end.
func (g *Graph) Run(ctx context.Context, workers int) (err error) {
	if workers < 1 {
		return fmt.Errorf("flow: %d workers cannot run a task", workers)
	}
	g.cores = make(chan struct{}, workers)
	defer func() {
		g.workers.Wait()
		for _, r := range g.regions {
			err = errors.Join(err, r.Deregister(ctx))
		}
	}()
	g.onNote(tagOffer, func(n *node, source lci.Handle) error {
		n.source = source
		return release(n)
	})
	g.onNote(tagPulled, func(n *node, _ lci.Handle) error { return g.end(n) })
	if err := release(g.nodes...); err != nil {
		return err
	}
	if err := g.engine.Wait(ctx, func() bool { return g.ended == len(g.nodes) }); err != nil {
		return err
	}
	// The offers of a later graph must wait for its own callbacks.
	g.engine.Unregister(tagOffer)
	g.engine.Unregister(tagPulled)
	return g.engine.Sync(ctx)
}

func (g *Graph) onNote(tag uint64, fn func(*node, lci.Handle) error) {
	g.engine.Register(tag, func(src int, msg []byte) error {
		m, err := lci.FromBytes[note](msg)
		if err != nil {
			return err
		}
		if m.Move >= len(g.moves) || g.moves[m.Move] == nil {
			return fmt.Errorf("flow: rank %d runs a different graph", src)
		}
		return fn(g.moves[m.Move], m.Source)
	})
}

// release counts one event for each node, and starts those that wait no more.
func release(nodes ...*node) error {
	for _, n := range nodes {
		if n.waiting--; n.waiting == 0 {
			if err := n.start(); err != nil {
				return err
			}
			n.start = nil // lets go of its inputs
		}
	}
	return nil
}

func (g *Graph) end(n *node) error {
	g.ended++
	return release(n.next...)
}

func (g *Graph) compute(n *node, kernel Kernel, out *version, inputs []*version) {
	in := make([][]float64, len(inputs))
	for i, v := range inputs {
		in[i] = v.data
	}
	g.workers.Go(func() {
		g.cores <- struct{}{}
		err := kernel(out.data, in)
		<-g.cores
		g.engine.Submit(func() error {
			if err != nil {
				return err
			}
			return g.end(n)
		})
	})
}

func (g *Graph) offer(id int, b *Block, dst int) (err error) {
	if b.region == nil {
		if b.region, err = g.engine.Expose(lci.Bytes(b.local.data)); err != nil {
			return err
		}
		g.regions = append(g.regions, b.region)
	}
	return g.engine.Send(dst, tagOffer, lci.BytesOf(&note{id, b.region.Handle()}))
}

func (g *Graph) pull(id int, into []float64) error {
	n := g.moves[id]
	return g.engine.Get(engine.Transfer{
		Local: lci.Bytes(into), Remote: n.source,
		Done: func() error { return g.end(n) },
		Tag:  tagPulled, Note: lci.BytesOf(&note{Move: id}),
	})
}
