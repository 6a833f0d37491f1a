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
	maxShift = 16 // MaxSize is 1 << maxShift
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
	// last is a free buffer that counts in inUse. It spares a goroutine that
	// takes and releases packets in turn the lock.
	last atomic.Pointer[buffer]

	mu    sync.Mutex
	free  [maxShift - minShift + 1]*buffer
	inUse int
	idle  int // bytes on the free lists
}

type buffer struct {
	data []byte
	pool *Pool
	next *buffer
	// room is the capacity of data. It and class are constant.
	room, class int
	// owner changes at each change of hands, which makes older Packets stale.
	owner atomic.Uint64
}

func class(size int) int { return bits.Len(uint(max(size, 1)-1) >> minShift) }

// Get returns a packet of size bytes with unspecified contents. The caller
// owns it.
func (p *Pool) Get(size int) (Packet, error) {
	if uint(size) > MaxSize {
		return Packet{}, fmt.Errorf("pool: no packet of %d bytes: the limit for a packet and PutB is %d (pool.MaxSize); PutMD takes any size", size, MaxSize)
	}
	if b := p.last.Load(); b != nil && size <= b.room && b.room <= max(2*size-1, 1<<minShift) && p.last.CompareAndSwap(b, nil) {
		b.data = b.data[:size]
		return Packet{b, b.owner.Load()}, nil
	}
	c := class(size)
	p.mu.Lock()
	p.inUse++
	b := p.free[c]
	if b != nil {
		p.free[c] = b.next
		p.idle -= b.room
	}
	p.mu.Unlock()
	if b == nil {
		b = &buffer{data: make([]byte, 1<<(c+minShift)), pool: p, room: 1 << (c + minShift), class: c}
	}
	b.data = b.data[:size]
	return Packet{b, b.owner.Load()}, nil
}

// InUse returns the number of packets that are out of the pool.
func (p *Pool) InUse() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last.Load() != nil {
		return p.inUse - 1
	}
	return p.inUse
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
	if k.b == nil || !k.b.owner.CompareAndSwap(k.owner, k.owner+1) {
		return Packet{}
	}
	return Packet{k.b, k.owner + 1}
}

// Release returns the packet to its pool. Any goroutine may call it.
// Releasing the zero Packet does nothing.
func (k Packet) Release() error {
	if k.b == nil {
		return nil
	}
	b := k.Move().b
	if b == nil {
		return ErrNotOwned
	}
	p := b.pool
	if b = p.last.Swap(b); b == nil {
		return nil
	}
	size := b.room
	p.mu.Lock()
	p.inUse--
	if p.idle+size <= maxIdle {
		p.idle += size
		b.next, p.free[b.class] = p.free[b.class], b
	}
	p.mu.Unlock()
	return nil
}
