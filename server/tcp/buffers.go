package tcp

import (
	"sync"
	"unsafe"

	"github.com/golci/golci/server/internal/frames"
)

// batchSize is about the most bytes of small frames that are read, or wait to be
// written, at once. More would not stay in a cache.
const batchSize = 128 << 10

// frameLimit returns the largest frame. While a frame and its copy fit a core's
// cache, copying it out of its buffer is faster than the handshake of a transfer.
// A large job has more buffers, and so smaller ones.
func frameLimit(ranks int) int { return min(max((4<<20)/max(ranks, 1), 64<<10), 384<<10) }

// A bufferPool keeps the few buffers that one server uses all the time.
type bufferPool struct {
	size int
	free [4][]byte
	n    int
	// spare holds what is needed only in bursts, until the collector takes it.
	spare sync.Pool
}

// bufferSize has room for a largest frame behind some others.
func bufferSize(maxFrame int) int { return batchSize/2 + maxFrame + 2*frames.HeaderSize }

// get returns an empty slice with room for size bytes.
func (p *bufferPool) get() []byte {
	if p.n > 0 {
		p.n--
		return p.free[p.n][:0]
	}
	if first, ok := p.spare.Get().(*byte); ok {
		return unsafe.Slice(first, p.size)[:0]
	}
	return make([]byte, 0, p.size)
}

// put takes back what get returned, or nil.
func (p *bufferPool) put(b []byte) {
	switch {
	case b == nil:
	case p.n == len(p.free):
		p.spare.Put(unsafe.SliceData(b)) // a slice would be allocated
	default:
		p.free[p.n] = b
		p.n++
	}
}
