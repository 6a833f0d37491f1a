package shm

import (
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/fastmem"
)

const (
	// sampleEvery is the number of copies from one timed pair to the next.
	sampleEvery = 128
	// streamHandicap makes up for the reader, who finds streamed data in memory
	// and not in a cache.
	streamHandicap = 1.1
)

// A copier writes large bodies into a ring in the way that has lately been
// faster. Ordinary stores are when the reader shares a cache with this core;
// otherwise each waits for its line, and streaming stores win.
type copier struct {
	count  uint32
	stream bool
	// cost is a running mean of the time per byte of ordinary and streaming stores.
	cost [2]float32
}

func (c *copier) copy(dst, src []byte) {
	c.count++
	phase := c.count % sampleEvery
	if phase > 1 || !fastmem.CanStream {
		store(dst, src, c.stream)
		return
	}
	start := await.Now()
	store(dst, src, phase == 1)
	fastmem.Fence()
	sample, mean := float32(await.Now()-start)/float32(len(src)), &c.cost[phase]
	if *mean == 0 {
		*mean = sample
	}
	*mean += (min(sample, 2**mean) - *mean) / 4 // an interrupt is no news
	c.stream = c.cost[1]*streamHandicap < c.cost[0]
}

func store(dst, src []byte, stream bool) {
	if stream {
		fastmem.Stream(dst, src)
	} else {
		copy(dst, src)
	}
}
