// Package match pairs messages with receives, in constant time at any depth.
// Its structures are intrusive, allocate only to grow, and have one user at a
// time.
package match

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

// A Node is the place of one item in a [Table].
type Node[T any] struct {
	Key  Key
	Item *T
	// next and prev form a ring of the nodes with one key, oldest first. The
	// oldest is in its bucket's chain, and slot is the pointer to it there.
	next, prev *Node[T]
	chain      *Node[T]
	slot       **Node[T]
	seq        uint64
}

// Linked reports whether n is in a table.
func (n *Node[T]) Linked() bool { return n.next != nil }

// Older returns the node before n with the same key, or nil.
func (n *Node[T]) Older() *Node[T] {
	if n.slot != nil {
		return nil
	}
	return n.prev
}

// Newer returns the node after n with the same key, or nil.
func (n *Node[T]) Newer() *Node[T] {
	if n.next.slot != nil {
		return nil
	}
	return n.next
}

// A Table is a hash table of first-in, first-out queues. The zero Table is empty.
type Table[T any] struct {
	buckets []*Node[T] // a power of two long
	shift   uint8
	keys    int
}

// Empty reports whether t holds no node.
func (t *Table[T]) Empty() bool { return t.keys == 0 }

func (t *Table[T]) bucket(k Key) **Node[T] {
	h := (k.Tag + (uint64(k.Space)<<32|uint64(uint32(k.Rank)))*0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15
	return &t.buckets[h>>(t.shift&63)]
}

// First returns the oldest node with key k, or nil.
func (t *Table[T]) First(k Key) *Node[T] {
	if t.keys == 0 {
		return nil
	}
	n := *t.bucket(k)
	for n != nil && n.Key != k {
		n = n.chain
	}
	return n
}

// Push adds n behind the others with its key.
func (t *Table[T]) Push(n *Node[T]) {
	if 2*t.keys >= len(t.buckets) {
		t.grow()
	}
	bucket := t.bucket(n.Key)
	for first := *bucket; first != nil; first = first.chain {
		if first.Key == n.Key {
			last := first.prev
			n.prev, n.next = last, first
			last.next, first.prev = n, n
			return
		}
	}
	n.next, n.prev = n, n
	n.enchain(bucket, *bucket)
	t.keys++
}

// enchain puts n at slot, followed by rest.
func (n *Node[T]) enchain(slot **Node[T], rest *Node[T]) {
	*slot, n.slot, n.chain = n, slot, rest
	if rest != nil {
		rest.slot = &n.chain
	}
}

// Remove takes n out of t.
func (t *Table[T]) Remove(n *Node[T]) {
	if next := n.next; next != n {
		n.prev.next, next.prev = next, n.prev
		if n.slot != nil {
			next.enchain(n.slot, n.chain)
		}
	} else {
		if *n.slot = n.chain; n.chain != nil {
			n.chain.slot = n.slot
		}
		t.keys--
	}
	n.next, n.slot = nil, nil
}

func (t *Table[T]) grow() {
	firsts := t.Firsts()
	if t.buckets == nil {
		t.buckets, t.shift = make([]*Node[T], 8), 64-3
	} else {
		t.buckets, t.shift = make([]*Node[T], 2*len(t.buckets)), t.shift-1
	}
	for _, n := range firsts {
		bucket := t.bucket(n.Key)
		n.enchain(bucket, *bucket)
	}
}

// Firsts returns the oldest node of each key.
func (t *Table[T]) Firsts() []*Node[T] {
	if t.keys == 0 {
		return nil
	}
	firsts := make([]*Node[T], 0, t.keys)
	for _, n := range t.buckets {
		for ; n != nil; n = n.chain {
			firsts = append(firsts, n)
		}
	}
	return firsts
}

// All returns every node, those with one key in order.
func (t *Table[T]) All() (all []*Node[T]) {
	for _, n := range t.Firsts() {
		for ; n != nil; n = n.Newer() {
			all = append(all, n)
		}
	}
	return all
}
