// Package pool provides packets: reusable buffers with one owner at a time.
package pool

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"
)

// MaxSize is the largest packet, and so the largest PutB.
const MaxSize = 1 << maxShift

const (
	minShift = 6
	maxShift = 16
	// maxIdle bounds the bytes that a pool keeps for reuse. The garbage
	// collector takes the rest, so a burst does not grow a pool for good.
	maxIdle = 8 << 20
)

// ErrNotOwned is the error for using a packet that was released, posted or
// moved, or the zero Packet.
var ErrNotOwned = errors.New("pool: packet is not owned: it was already released or handed on")

// A Pool hands out packets, and grows and shrinks with demand. The zero Pool
// is ready for use, by any number of goroutines.
type Pool struct {
	mu    sync.Mutex
	free  [maxShift - minShift + 1]*buffer
	inUse int
	idle  int // bytes on the free lists
}

type buffer struct {
	data []byte
	pool *Pool
	next *buffer
	// owner changes at each change of hands, which makes older Packets stale.
	owner atomic.Uint64
}

// Footprint returns the capacity of a packet of the given size.
func Footprint(size int) int { return 1 << (class(size) + minShift) }

func class(size int) int { return bits.Len(uint(max(size, 1)-1) >> minShift) }

// Get returns a packet of size bytes with unspecified contents. The caller
// owns it.
func (p *Pool) Get(size int) (Packet, error) {
	if uint(size) > MaxSize {
		return Packet{}, fmt.Errorf("pool: no packet of %d bytes: the limit for a packet and PutB is %d (pool.MaxSize); PutMD takes any size", size, MaxSize)
	}
	c := class(size)
	p.mu.Lock()
	p.inUse++
	b := p.free[c]
	if b != nil {
		p.free[c] = b.next
		p.idle -= cap(b.data)
	}
	p.mu.Unlock()
	if b == nil {
		b = &buffer{data: make([]byte, Footprint(size)), pool: p}
	}
	b.data = b.data[:size]
	return Packet{b, b.owner.Load()}, nil
}

// InUse returns the number of packets that are out of the pool.
func (p *Pool) InUse() int {
	p.mu.Lock()
	defer p.mu.Unlock()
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

// Truncate shortens the packet to its first n bytes.
func (k Packet) Truncate(n int) error {
	data := k.Bytes()
	if data == nil {
		return ErrNotOwned
	}
	if n < 0 || n > len(data) {
		return fmt.Errorf("pool: cannot truncate a packet of %d bytes to %d", len(data), n)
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
func (k Packet) Release() error {
	b := k.Move().b
	if b == nil {
		return ErrNotOwned
	}
	p, size := b.pool, cap(b.data)
	p.mu.Lock()
	p.inUse--
	if p.idle+size <= maxIdle {
		c := class(size)
		p.idle += size
		b.next, p.free[c] = p.free[c], b
	}
	p.mu.Unlock()
	return nil
}
