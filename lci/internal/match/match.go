package match

import (
	"cmp"
	"slices"
)

// Receives holds posted receives, whose keys may have wildcards.
type Receives[T any] struct {
	table Table[T]
	seq   uint64
	wild  int // receives with a wildcard
}

// Push adds n.
func (r *Receives[T]) Push(n *Node[T]) {
	r.seq++
	n.seq = r.seq
	if n.Key.shape() != 0 {
		r.wild++
	}
	r.table.Push(n)
}

// Remove takes n out.
func (r *Receives[T]) Remove(n *Node[T]) {
	if n.Key.shape() != 0 {
		r.wild--
	}
	r.table.Remove(n)
}

// Take removes and returns the oldest receive that a message with key k
// matches, or nil.
func (r *Receives[T]) Take(k Key) *T {
	oldest := r.table.First(k)
	for shape := 1; r.wild > 0 && shape < shapes; shape++ {
		if n := r.table.First(k.as(shape)); n != nil && (oldest == nil || n.seq < oldest.seq) {
			oldest = n
		}
	}
	if oldest == nil {
		return nil
	}
	r.Remove(oldest)
	return oldest.Item
}

// All returns every receive, oldest first.
func (r *Receives[T]) All() []*Node[T] { return inOrder(r.table.All()) }

func inOrder[T any](nodes []*Node[T]) []*Node[T] {
	slices.SortFunc(nodes, func(a, b *Node[T]) int { return cmp.Compare(a.seq, b.seq) })
	return nodes
}

// An Entry is the place of one message in [Messages].
type Entry[T any] struct {
	Node[T]
	wild [shapes - 1]*Node[T] // kept for reuse
}

// Messages holds messages that no receive has matched. It indexes them under a
// shape of wildcard only from the first time that one is looked for, so a
// program without wildcards does not pay for them.
type Messages[T any] struct {
	tables  [shapes]Table[T]
	indexed [shapes]bool
	seq     uint64
	// Entry returns the entry of an item.
	Entry func(*T) *Entry[T]
}

// Empty reports whether m holds no message.
func (m *Messages[T]) Empty() bool { return m.tables[0].Empty() }

// Push adds e.
func (m *Messages[T]) Push(e *Entry[T]) {
	m.seq++
	e.seq = m.seq
	m.tables[0].Push(&e.Node)
	for shape := 1; shape < shapes; shape++ {
		if m.indexed[shape] {
			m.index(e, shape)
		}
	}
}

func (m *Messages[T]) index(e *Entry[T], shape int) {
	if e.wild[shape-1] == nil {
		e.wild[shape-1] = new(Node[T])
	}
	n := e.wild[shape-1]
	n.Key, n.Item = e.Key.as(shape), e.Item
	m.tables[shape].Push(n)
}

// Remove takes e out.
func (m *Messages[T]) Remove(e *Entry[T]) {
	m.tables[0].Remove(&e.Node)
	for shape := 1; shape < shapes; shape++ {
		if m.indexed[shape] {
			m.tables[shape].Remove(e.wild[shape-1])
		}
	}
}

// First returns the oldest message that a receive with key k matches, or nil.
func (m *Messages[T]) First(k Key) *T {
	shape := k.shape()
	if shape != 0 && !m.indexed[shape] {
		m.indexed[shape] = true
		for _, n := range m.All() {
			m.index(m.Entry(n.Item), shape)
		}
	}
	if n := m.tables[shape].First(k); n != nil {
		return n.Item
	}
	return nil
}

// All returns every message, oldest first.
func (m *Messages[T]) All() []*Node[T] { return inOrder(m.tables[0].All()) }
