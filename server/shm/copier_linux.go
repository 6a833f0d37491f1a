package shm

import (
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
)

const (
	// The gap between timed pairs of copies doubles, within these bounds, for as
	// long as they bear the choice out. So many doubts in a row change it.
	minGap, maxGap, doubts = 4, 256, 3
	// streamHandicap makes up for the reader, who finds streamed data in memory
	// and not in a cache.
	streamHandicap = 1.1
	// bulkFrom is the size from which the fence of a streaming copy counts for little.
	bulkFrom = 8 << 10
)

// A copier writes large bodies into a ring in the way that has lately been
// faster. Ordinary stores are when the reader shares a cache with this core;
// otherwise each waits for its line, and streaming stores win. It judges those
// below and above bulkFrom apart.
type copier [2]struct {
	// left counts the copies until the next pair has been timed.
	left, gap, doubted int
	stream             bool
	// ordinary is the time per byte of the pair's first copy.
	ordinary float32
}

func (cs *copier) copy(dst, src []byte) {
	c := &cs[min(len(src)/bulkFrom, 1)]
	if c.left--; c.left > 1 || !fastmem.CanStream {
		store(dst, src, c.stream)
		return
	}
	start := await.Now()
	store(dst, src, c.left == 0)
	fastmem.Fence()
	cost := float32(await.Now()-start) / float32(len(src))
	if c.left != 0 {
		c.left, c.ordinary = 1, cost
		return
	}
	if c.stream == (cost*streamHandicap < c.ordinary) {
		c.doubted, c.gap = 0, min(2*max(c.gap, minGap), maxGap)
		c.left = c.gap
		return
	}
	if c.doubted++; c.doubted == doubts {
		c.stream, c.doubted, c.gap = !c.stream, 0, 0
	}
	c.left = minGap
}

func store(dst, src []byte, stream bool) {
	if stream {
		fastmem.Stream(dst, src)
	} else {
		copy(dst, src)
	}
}
