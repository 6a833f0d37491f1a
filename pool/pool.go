// Package pool provides packets: reusable buffers with one owner at a time.
package pool

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"
)

// MaxSize is the most bytes in a packet, and so in a PutB.
const MaxSize = 65536

const (
	minShift = 6
	classes  = 16 - minShift + 1 // MaxSize is 1 << 16
	// maxIdle bounds the bytes that a pool keeps for reuse. The garbage
	// collector takes the rest, so a burst does not grow a pool for good.
	maxIdle = 8 << 20
)

// ErrNotOwned is the error for using a packet that was released, posted or
// moved.
var ErrNotOwned = errors.New("pool: packet is not owned: it was already released or handed on")

// A Pool hands out packets, and grows and shrinks with demand. The zero Pool
// is ready for use, by any number of goroutines.
type Pool struct {
	// front has a buffer of each class that never joins a list. It spares a
	// goroutine that takes and releases packets in turn the lock.
	front [classes]buffer

	mu    sync.Mutex
	free  [classes]*buffer
	inUse int // without front
	idle  int // bytes on the free lists
}

type buffer struct {
	// owner changes at each change of hands, which makes older Packets stale. It
	// is odd while the buffer is out of its pool.
	owner atomic.Uint64
	data  []byte
	pool  *Pool // nil in Pool.front
	next  *buffer
}

func class(size int) int { return bits.Len(uint(max(size, 1)-1) >> minShift) }

// Get returns a packet of size bytes with unspecified contents. The caller
// owns it.
func (p *Pool) Get(size int) (Packet, error) {
	if uint(size) > MaxSize {
		return Packet{}, tooLarge(size)
	}
	b := &p.front[class(size)]
	owner := b.owner.Load()
	if owner%2 != 0 || !b.owner.CompareAndSwap(owner, owner+1) {
		b = p.take(class(size))
		owner = b.owner.Add(1) - 1
	}
	if b.data == nil {
		b.data = make([]byte, 1<<(class(size)+minShift))
	}
	b.data = b.data[:size]
	return Packet{b, owner + 1}, nil
}

func tooLarge(size int) error {
	return fmt.Errorf("pool: no packet of %d bytes: the limit for a packet and PutB is %d (pool.MaxSize); PutMD takes any size", size, MaxSize)
}

func (p *Pool) take(class int) *buffer {
	p.mu.Lock()
	p.inUse++
	b := p.free[class]
	if b != nil {
		p.free[class] = b.next
		p.idle -= cap(b.data)
	}
	if p.mu.Unlock(); b == nil {
		return &buffer{pool: p}
	}
	return b
}

func (p *Pool) put(b *buffer) {
	size := cap(b.data)
	p.mu.Lock()
	p.inUse--
	if p.idle+size <= maxIdle {
		p.idle += size
		b.next, p.free[class(size)] = p.free[class(size)], b
	}
	p.mu.Unlock()
}

// InUse returns the number of packets that are out of the pool.
func (p *Pool) InUse() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.inUse
	for i := range p.front {
		n += int(p.front[i].owner.Load() % 2)
	}
	return n
}

// A Packet is the right to use a buffer of a [Pool]. Releasing, posting or
// moving it makes it, and all copies of it, stale.
type Packet struct {
	b     *buffer
	owner uint64
}

// Bytes returns the packet's contents, to read or fill in place, or nil if
// the packet is stale.
func (k Packet) Bytes() []byte {
	if k.b == nil || k.b.owner.Load() != k.owner {
		return nil
	}
	return k.b.data
}

// Resize changes the packet's length to n, which is at most the capacity of its
// Bytes. The bytes that it keeps are unchanged.
func (k Packet) Resize(n int) error {
	data := k.Bytes()
	if data == nil {
		return ErrNotOwned
	}
	if n < 0 || n > cap(data) {
		return fmt.Errorf("pool: cannot resize a packet with room for %d bytes to %d", cap(data), n)
	}
	k.b.data = data[:n]
	return nil
}

// Move makes k stale and returns the buffer's new owner, which is the zero
// Packet if k was stale already.
func (k Packet) Move() Packet {
	if k.b == nil || !k.b.owner.CompareAndSwap(k.owner, k.owner+2) {
		return Packet{}
	}
	return Packet{k.b, k.owner + 2}
}

// Release returns the packet to its pool. Any goroutine may call it.
// Releasing the zero Packet does nothing.
func (k Packet) Release() error {
	if k.b == nil {
		return nil
	}
	if !k.b.owner.CompareAndSwap(k.owner, k.owner+1) {
		return ErrNotOwned
	}
	if p := k.b.pool; p != nil {
		p.put(k.b)
	}
	return nil
}
