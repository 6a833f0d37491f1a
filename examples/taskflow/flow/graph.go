// Package flow is a small dataflow scheduler. Every rank describes the same
// sequential program, as tasks that read and change blocks. A task runs on the
// rank that owns the block it changes, as soon as its inputs are there, and the
// result is that of running the tasks in order.
package flow

import (
	"github.com/golci/golci/examples/taskflow/engine"
	"github.com/golci/golci/lci"
)

// A Graph is a program that runs once.
type Graph struct {
	engine *engine.Engine
	nodes  []*node // this rank's
	// moves lists every rank's transfers, so that an index names one to both
	// its ends. Those of other ranks are nil.
	moves   []*node
	regions []*lci.Region
	run
}

// A node is a task, or one end of a transfer.
type node struct {
	start   func() error
	waiting int // events that must come before start
	next    []*node
	source  lci.Handle // at the receiving end
}

// A Block is an array that one rank owns.
type Block struct {
	owner, size int
	local       *version
	region      *lci.Region  // once another rank reads the block
	copied      map[int]bool // the ranks that get the latest version
}

// A version is a block's contents on this rank, and the nodes that use them.
type version struct {
	data    []float64
	writer  *node
	readers []*node
}

// New returns an empty graph. It uses the tags 0 and 1 of e while it runs.
func New(e *engine.Engine) *Graph { return &Graph{engine: e} }

// Block adds a block of size zeros.
func (g *Graph) Block(owner, size int) *Block {
	b := &Block{owner: owner, size: size, copied: map[int]bool{}}
	if owner == g.engine.Rank() {
		b.local = &version{data: make([]float64, size)}
	}
	return b
}

// Data returns the contents of b on its owner, and nil on other ranks.
func (g *Graph) Data(b *Block) []float64 {
	if b.owner != g.engine.Rank() {
		return nil
	}
	return b.local.data
}

// A Kernel is the work of a task: it changes out, and only reads in.
type Kernel func(out []float64, in [][]float64) error

// Task adds a task after all earlier ones.
func (g *Graph) Task(kernel Kernel, out *Block, in ...*Block) {
	for _, b := range in {
		if b.owner != out.owner && !b.copied[out.owner] {
			b.copied[out.owner] = true
			g.move(b, out.owner)
		}
	}
	clear(out.copied)
	if out.owner != g.engine.Rank() {
		return
	}
	n, result := g.add(), out.local
	n.after(result.writer)
	n.after(result.readers...)
	inputs := make([]*version, len(in))
	for i, b := range in {
		inputs[i] = n.read(b.local)
	}
	result.writer, result.readers = n, nil
	n.start = func() error {
		g.compute(n, kernel, result, inputs)
		return nil
	}
}

// move copies the latest version of b to rank dst.
func (g *Graph) move(b *Block, dst int) {
	var n *node
	id := len(g.moves)
	switch g.engine.Rank() {
	case b.owner:
		n = g.add()
		n.read(b.local)
		n.start = func() error { return g.offer(id, b, dst) }
	case dst:
		n = g.add()
		n.waiting++ // for the offer
		v := &version{writer: n}
		b.local = v
		n.start = func() error {
			v.data = make([]float64, b.size)
			return g.pull(id, v.data)
		}
	}
	g.moves = append(g.moves, n)
}

func (g *Graph) add() *node {
	n := &node{waiting: 1} // for Run
	g.nodes = append(g.nodes, n)
	return n
}

func (n *node) after(nodes ...*node) {
	for _, before := range nodes {
		if before != nil {
			before.next = append(before.next, n)
			n.waiting++
		}
	}
}

func (n *node) read(v *version) *version {
	n.after(v.writer)
	v.readers = append(v.readers, n)
	return v
}
