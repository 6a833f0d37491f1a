package cq

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/golci/golci/internal/await"
)

// The reasons why a [Graph] does not start.
var (
	ErrCycle   = errors.New("cq: the graph has a cycle")
	ErrRunning = errors.New("cq: the graph is running")
)

// A Graph runs operations and functions, each once those before it have ended.
// It is built once and can run any number of times, without allocating. When a
// node fails, those that depend on it are skipped and the others go on.
//
// The nodes' functions run one at a time, in [Graph.Start] or wherever an
// operation's signal arrives, so they should not block. The zero Graph is
// empty. Changing a graph while it runs panics.
type Graph struct {
	hook

	mu      sync.Mutex
	nodes   []*Node
	acyclic bool // known to be
	running bool
	// ready[taken:] wait for the one goroutine that is draining them.
	ready    []*Node
	taken    int
	draining bool
	left     int // nodes that have not ended
	err      error
	end      Completion
}

// A Node is one operation or function of a [Graph].
type Node struct {
	graph  *Graph
	post   func(Completion) error
	signal nodeSignal
	next   []*Node
	before int

	waiting int  // nodes before it that have not ended
	open    bool // it has begun, and not ended
	status  Status
}

// A nodeSignal ends its node. It shares the graph's gate, so that waiting for
// the graph drives the device that it was posted on.
type nodeSignal struct {
	await.Hooked
	node *Node
}

// Op adds a node that calls post after the given nodes. Unless post returns an
// error, it must see to it that c gets exactly one signal, which ends the node.
// For a post of package lci, use the options Queued and AlwaysSignal.
func (g *Graph) Op(post func(c Completion) error, after ...*Node) *Node {
	n := &Node{graph: g, post: post}
	n.signal = nodeSignal{g, n}
	g.change(func() { g.nodes = append(g.nodes, n) })
	n.After(after...)
	return n
}

// Func adds a node that calls fn after the given nodes.
func (g *Graph) Func(fn func() error, after ...*Node) *Node {
	return g.Op(func(c Completion) error {
		c.Signal(Status{Err: fn()})
		return nil
	}, after...)
}

// After makes n wait for further nodes. It panics if one is of another graph.
func (n *Node) After(nodes ...*Node) {
	n.graph.change(func() {
		for _, before := range nodes {
			if before.graph != n.graph {
				panic("cq: a node cannot wait for one of another graph")
			}
			before.next = append(before.next, n)
			n.before++
		}
	})
}

// Status returns the signal that ended n in the latest run. That of a skipped
// node has only the error that it was skipped for.
func (n *Node) Status() Status {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	return n.status
}

func (g *Graph) change(fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running {
		panic("cq: a running graph was changed")
	}
	g.acyclic = false
	fn()
}

// Start begins a run. At its end c, unless it is nil, gets a signal with the
// first error of any node; so a graph can be a node of another.
func (g *Graph) Start(c Completion) error {
	g.mu.Lock()
	if err := g.check(); err != nil {
		g.mu.Unlock()
		return err
	}
	g.rewind()
	g.running, g.err, g.end = true, nil, c
	g.drain()
	return nil
}

// Wait waits until no run is under way and returns the latest one's first
// error, or until ctx ends and returns its error. The run then goes on.
func (g *Graph) Wait(ctx context.Context) error {
	var result error
	err := await.Of(g).Wait(ctx, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		result = g.err
		return !g.running
	})
	if err != nil {
		return err
	}
	return result
}

// check finds cycles with a dry run.
func (g *Graph) check() error {
	if g.running {
		return ErrRunning
	}
	if !g.acyclic {
		for g.rewind(); g.taken < len(g.ready); g.taken++ {
			g.finish(g.ready[g.taken])
		}
		if g.left > 0 {
			return fmt.Errorf("%w: %d of its %d nodes could never start", ErrCycle, g.left, len(g.nodes))
		}
		g.acyclic = true
	}
	return nil
}

func (g *Graph) rewind() {
	g.ready, g.taken, g.left = g.ready[:0], 0, len(g.nodes)
	for _, n := range g.nodes {
		n.waiting, n.status = n.before, Status{}
		if n.before == 0 {
			g.ready = append(g.ready, n)
		}
	}
}

// finish ends n, and passes its error on to the nodes that wait for it.
func (g *Graph) finish(n *Node) {
	g.left--
	for _, next := range n.next {
		if next.status.Err == nil {
			next.status.Err = n.status.Err
		}
		if next.waiting--; next.waiting == 0 {
			g.ready = append(g.ready, next)
		}
	}
}

func (s *nodeSignal) Signal(status Status) {
	n, g := s.node, s.node.graph
	g.mu.Lock()
	if !n.open {
		g.mu.Unlock()
		panic("cq: a node of a graph was signalled twice")
	}
	n.open, n.status = false, status
	if g.err == nil {
		g.err = status.Err
	}
	g.finish(n)
	g.drain()
}

// drain begins the ready nodes, unless another call is doing so, ends the run
// if it is over, and unlocks g.
func (g *Graph) drain() {
	if g.draining {
		g.mu.Unlock()
		return
	}
	g.draining = true
	for ; g.taken < len(g.ready); g.taken++ {
		n := g.ready[g.taken]
		if n.status.Err != nil {
			g.finish(n)
			continue
		}
		n.open = true
		g.mu.Unlock()
		if err := n.post(&n.signal); err != nil {
			n.signal.Signal(Status{Err: err})
		}
		g.mu.Lock()
	}
	over, end, err := g.left == 0, g.end, g.err
	g.draining, g.running = false, !over
	g.mu.Unlock()

	if hooked, ok := end.(await.Hooked); ok { // waiting for it drives our devices
		for _, d := range await.Of(g).Drivers() {
			await.Of(hooked).Bind(d)
		}
	}
	if over {
		await.Of(g).WakeAll()
		if end != nil {
			end.Signal(Status{Err: err})
		}
	}
}
