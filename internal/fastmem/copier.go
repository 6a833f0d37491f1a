package fastmem

// The gap between timed pairs of copies doubles, within these bounds, for as long
// as they bear the choice out. So many doubts in a row change it.
const minGap, maxGap, doubts = 4, 256, 3

// Which way is fastest is worth asking only between these sizes.
const minChosen, maxChosen = 1 << 10, 16 << 20

// copyPiece keeps Go's copy from bypassing the caches, as it does from 1 MiB on.
// That is slower up to about the size of the last of them.
const copyPiece = 512 << 10

// A way is a kind of store.
type way uint8

const (
	// Ordinary stores are fast while their lines are in a cache that this core
	// shares. Otherwise each waits for its line.
	ordinary way = iota
	// On some CPUs the string instruction takes whole lines without reading them.
	// On others it is slow, or slow when unaligned.
	stringwise
	// Streaming stores go to memory, and so wait for no other core.
	streaming
)

// A Copier copies in the way that has lately been fastest. Its copies should be of
// similar sizes, and between similar places. The zero Copier is ready for one user
// at a time.
type Copier struct {
	// left counts the copies until the next pair has been timed.
	left, gap, doubted int
	// Each pair times way against the one that is rival+1 after it.
	way, rival way
	// cost is the time per byte of the pair's first copy.
	cost float32
}

// Copy is copy, for data that this core may use next. dst is no shorter than src.
func (c *Copier) Copy(dst, src []byte) { c.Give(dst, src, 0) }

// Give is Copy for data that another core will read. It streams if that is faster
// by the factor handicap, which stands for the reader finding the data in memory
// and not in a cache. With 0 it never does. A Copier's handicap is constant.
func (c *Copier) Give(dst, src []byte, handicap float32) {
	if dst = dst[:len(src)]; len(src) < minChosen || len(src) > maxChosen || !hasKernels || overlap(dst, src) {
		copy(dst, src)
	} else if c.left--; c.left > 1 {
		c.way.copy(dst, src)
	} else {
		c.try(dst, src, handicap)
	}
}

// try makes one copy of a timed pair.
func (c *Copier) try(dst, src []byte, handicap float32) {
	ways := streaming + 1
	if handicap == 0 {
		ways = streaming
	}
	w := c.way
	if c.left == 0 {
		w = (w + 1 + c.rival%(ways-1)) % ways
	}
	start := settledTicks()
	w.copy(dst, src)
	cost := float32(settledTicks()-start) / float32(len(src))
	if w == streaming {
		cost *= handicap
	}
	if w == c.way {
		c.left, c.cost = 1, cost
	} else {
		c.judge(w, cost < c.cost)
	}
}

// judge takes the outcome of a timed pair.
func (c *Copier) judge(rival way, won bool) {
	if !won {
		c.rival++
		c.doubted, c.gap = 0, min(2*max(c.gap, minGap), maxGap)
		c.left = c.gap
		return
	}
	if c.doubted++; c.doubted == doubts {
		c.way, c.rival, c.doubted, c.gap = rival, 0, 0, 0
	}
	c.left = minGap
}

// copy copies src to dst, which is as long and apart from it.
func (w way) copy(dst, src []byte) {
	switch w {
	case stringwise:
		copyString(dst, src)
	case streaming:
		stream(dst, src)
	default:
		for at := 0; at < len(src); at += copyPiece {
			copy(dst[at:], src[at:min(at+copyPiece, len(src))])
		}
	}
}
