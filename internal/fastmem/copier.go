package fastmem

// The gap between timed pairs of copies doubles, within these bounds, for as long
// as they bear the choice out. So many doubts in a row change it.
const minGap, maxGap, doubts = 4, 256, 3

// A Copier writes to memory that another core reads, in the way that has lately
// been faster. Ordinary stores are while the lines are in a cache that this core
// shares; otherwise each waits for its line, and streaming stores win. Its copies
// should be of similar sizes. The zero Copier is ready for one user at a time.
type Copier struct {
	// left counts the copies until the next pair has been timed.
	left, gap, doubted int
	stream             bool
	// ordinary is the time per byte of the pair's first copy.
	ordinary float32
}

// Copy copies all of src to dst, which does not overlap it. It streams if that is
// faster by the factor handicap, which stands for the reader finding the data in
// memory and not in a cache.
func (c *Copier) Copy(dst, src []byte, handicap float32) {
	if c.left--; c.left > 1 || !CanStream {
		store(dst, src, c.stream)
		return
	}
	start := Ticks()
	store(dst, src, c.left == 0)
	Fence()
	cost := float32(Ticks()-start) / float32(len(src))
	if c.left != 0 {
		c.left, c.ordinary = 1, cost
	} else {
		c.judge(cost*handicap < c.ordinary)
	}
}

// judge takes the outcome of a timed pair.
func (c *Copier) judge(streamWon bool) {
	if streamWon == c.stream {
		c.doubted, c.gap = 0, min(2*max(c.gap, minGap), maxGap)
		c.left = c.gap
		return
	}
	if c.doubted++; c.doubted == doubts {
		c.stream, c.doubted, c.gap = streamWon, 0, 0
	}
	c.left = minGap
}

func store(dst, src []byte, stream bool) {
	if stream {
		Stream(dst, src)
	} else {
		Copy(dst, src)
	}
}
