// Package match pairs messages with receives, in constant time at any depth.
// Its structures are intrusive, allocate only to change size, and have one user
// at a time.
package match

import "math/bits"

// The wildcards of a [Key].
const (
	AnyRank = -1
	AnyTag  = ^uint64(0)
)

// A Key is what a message is matched by.
type Key struct {
	Tag   uint64
	Space uint32
	Rank  int32
}

// The bits of a shape, which says what wildcards a key has.
const (
	wildRank = 1 << iota
	wildTag
	shapes
)

func (k Key) shape() (s int) {
	if k.Rank == AnyRank {
		s = wildRank
	}
	if k.Tag == AnyTag {
		s |= wildTag
	}
	return s
}

// as returns k with the wildcards of a shape.
func (k Key) as(shape int) Key {
	if shape&wildRank != 0 {
		k.Rank = AnyRank
	}
	if shape&wildTag != 0 {
		k.Tag = AnyTag
	}
	return k
}

// Matches reports whether a receive with key k takes a message with key m.
func (k Key) Matches(m Key) bool {
	return k.Space == m.Space && (k.Tag == m.Tag || k.Tag == AnyTag) && (k.Rank == m.Rank || k.Rank == AnyRank)
}

// origin packs k's space, which is below 1<<31, and rank. It is never zero.
func (k Key) origin() uint64 { return 1<<63 | uint64(k.Space)<<32 | uint64(uint32(k.Rank)) }

// A Node is the place of one item in a [Table].
type Node[T any] struct {
	Key        Key
	Item       *T
	next, prev *Node[T]
	seq        uint64
	linked     bool
}

// Linked reports whether n is in a table.
func (n *Node[T]) Linked() bool { return n.linked }

// Older returns the node before n with the same key, or nil.
func (n *Node[T]) Older() *Node[T] { return n.prev }

// Newer returns the node after n with the same key, or nil.
func (n *Node[T]) Newer() *Node[T] { return n.next }

// A cell is the queue of one key. It keeps the key when it empties, since
// programs use theirs again; rebuilding the table drops it.
type cell[T any] struct {
	tag, origin uint64
	first, last *Node[T]
}

// A Table is a hash table of first-in, first-out queues, with linear probing.
// The zero Table is empty.
type Table[T any] struct {
	cells []cell[T] // a power of two long, and at most half used
	spare []cell[T]
	shift uint8
	room  int // cells that may still be given a key
	nodes int
}

// Empty reports whether t holds no node.
func (t *Table[T]) Empty() bool { return t.nodes == 0 }

// cell returns the cell with a key, or else the unused one for it.
func (t *Table[T]) cell(tag, origin uint64) *cell[T] {
	for i := (tag + origin*0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15 >> (t.shift & 63); ; i++ {
		if c := &t.cells[i&uint64(len(t.cells)-1)]; c.tag == tag && c.origin == origin || c.origin == 0 {
			return c
		}
	}
}

// First returns the oldest node with key k, or nil.
func (t *Table[T]) First(k Key) *Node[T] {
	if t.nodes == 0 {
		return nil
	}
	return t.cell(k.Tag, k.origin()).first
}

// Push adds n behind the others with its key.
func (t *Table[T]) Push(n *Node[T]) {
	if t.room == 0 {
		t.rebuild()
	}
	c := t.cell(n.Key.Tag, n.Key.origin())
	n.linked = true
	t.nodes++
	if c.first != nil {
		n.prev, c.last.next, c.last = c.last, n, n
		return
	}
	if c.first, c.last = n, n; c.origin == 0 {
		c.tag, c.origin = n.Key.Tag, n.Key.origin()
		t.room--
	}
}

// A Queue is the nodes of one key. It is valid until its table's next Push.
type Queue[T any] struct{ c *cell[T] }

// Queue returns the nodes with key k. The table is not empty.
func (t *Table[T]) Queue(k Key) Queue[T] { return Queue[T]{t.cell(k.Tag, k.origin())} }

// First returns the oldest node of q, or nil.
func (q Queue[T]) First() *Node[T] { return q.c.first }

// Shift is Remove for the first node of q. It saves the look-up.
func (t *Table[T]) Shift(q Queue[T], n *Node[T]) {
	next := n.next
	if q.c.first = next; next != nil {
		next.prev, n.next = nil, nil
	}
	n.linked = false
	t.nodes--
}

// Remove takes n out of t.
func (t *Table[T]) Remove(n *Node[T]) {
	c := t.cell(n.Key.Tag, n.Key.origin())
	if n.prev == nil {
		c.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		c.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.next, n.prev, n.linked = nil, nil, false
	t.nodes--
}

// rebuild moves the keys that have nodes into a table that they fill to a
// quarter at most.
func (t *Table[T]) rebuild() {
	old, keys := t.cells, 0
	for i := range old {
		if old[i].first != nil {
			keys++
		}
	}
	size := max(1<<bits.Len(uint(4*keys)), len(old), 16)
	if len(t.spare) != size {
		t.spare = make([]cell[T], size)
	}
	t.cells, t.spare = t.spare, old
	t.shift, t.room = uint8(64-bits.TrailingZeros(uint(size))), size/2-keys
	for _, c := range old {
		if c.first != nil {
			*t.cell(c.tag, c.origin) = c
		}
	}
	clear(old)
}

// Firsts returns the oldest node of each key.
func (t *Table[T]) Firsts() (firsts []*Node[T]) {
	for i := 0; t.nodes > 0 && i < len(t.cells); i++ {
		if n := t.cells[i].first; n != nil {
			firsts = append(firsts, n)
		}
	}
	return firsts
}

// All returns every node, those with one key in order.
func (t *Table[T]) All() (all []*Node[T]) {
	for _, n := range t.Firsts() {
		for ; n != nil; n = n.next {
			all = append(all, n)
		}
	}
	return all
}
