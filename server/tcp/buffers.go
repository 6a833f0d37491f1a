package tcp

import (
	"sync"

	"github.com/golci/golci/server/internal/frames"
)

const bufferSize = 2 * (frames.HeaderSize + maxFrame)

type buffer = [bufferSize]byte

// spare holds what servers need only in bursts, until the collector takes it.
var spare = sync.Pool{New: func() any { return new(buffer) }}

// A bufferPool keeps the few buffers that one server uses all the time.
type bufferPool struct {
	free [4]*buffer
	n    int
}

// get returns an empty slice with room for bufferSize bytes.
func (p *bufferPool) get() []byte {
	if p.n == 0 {
		return spare.Get().(*buffer)[:0]
	}
	p.n--
	return p.free[p.n][:0]
}

// put takes back what get returned, or nil.
func (p *bufferPool) put(b []byte) {
	switch {
	case b == nil:
	case p.n == len(p.free):
		spare.Put((*buffer)(b[:bufferSize]))
	default:
		p.free[p.n] = (*buffer)(b[:bufferSize])
		p.n++
	}
}
