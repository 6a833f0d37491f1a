package match

import (
	"cmp"
	"slices"
)

// Receives holds posted receives, whose keys may have wildcards.
type Receives[T any] struct {
	// Exact holds those without one. While NoWildcards is true, a caller in a
	// hurry may push and shift there by itself.
	Exact Table[T]
	wild  Table[T]
	// seq numbers the receives that come through Push. Any other is older than
	// all wildcards, as is whatever number it still has.
	seq uint64
}

// NoWildcards reports whether all receives are exact.
func (r *Receives[T]) NoWildcards() bool { return r.wild.nodes == 0 }

func (r *Receives[T]) table(k Key) *Table[T] {
	if k.shape() != 0 {
		return &r.wild
	}
	return &r.Exact
}

// Push adds n.
func (r *Receives[T]) Push(n *Node[T]) {
	r.seq++
	n.seq = r.seq
	r.table(n.Key).Push(n)
}

// Remove takes n out.
func (r *Receives[T]) Remove(n *Node[T]) { r.table(n.Key).Remove(n) }

// First returns the oldest receive that a message with key k matches, or nil.
func (r *Receives[T]) First(k Key) *Node[T] {
	oldest := r.Exact.First(k)
	for shape := 1; r.wild.nodes > 0 && shape < shapes; shape++ {
		if n := r.wild.First(k.as(shape)); n != nil && (oldest == nil || n.seq < oldest.seq) {
			oldest = n
		}
	}
	return oldest
}

// Take removes and returns the receive that First finds, or nil.
func (r *Receives[T]) Take(k Key) *T {
	if r.NoWildcards() && !r.Exact.Empty() {
		q := r.Exact.Queue(k)
		if n := q.First(); n != nil {
			r.Exact.Shift(q, n)
			return n.Item
		}
		return nil
	}
	n := r.First(k)
	if n == nil {
		return nil
	}
	r.Remove(n)
	return n.Item
}

// All returns every receive.
func (r *Receives[T]) All() []*Node[T] { return append(r.Exact.All(), r.wild.All()...) }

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
func (m *Messages[T]) All() []*Node[T] {
	nodes := m.tables[0].All()
	slices.SortFunc(nodes, func(a, b *Node[T]) int { return cmp.Compare(a.seq, b.seq) })
	return nodes
}
