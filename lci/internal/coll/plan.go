package coll

import (
	"slices"

	"github.com/golci/golci/internal/fastmem"
)

// A step is one action of a plan. Sends and receives only start, and a wait
// ends them all.
type step struct {
	action action
	// arg is the peer of a send or receive, or a size in bytes.
	arg       int
	dst, a, b []byte
}

type action uint8

const (
	doSend    action = iota // a
	doRecv                  // into dst
	doWait                  //
	doCombine               // a and b into dst
	doCopy                  // a to dst
	doPack                  // every second run of arg bytes of a, from the second on, to dst
	doUnpack                // the inverse of doPack
	doReverse               // the blocks of arg bytes of a to dst, last first
)

// window is the most peers that a rank exchanges blocks with at once.
const window = 64

// A plan is what one rank does after the spine. Its storage is used again.
type plan struct {
	steps  []step
	kernel kernel
	// arena[:used] has been handed out as scratch memory.
	arena   []byte
	used    int
	offsets []int
	copier  fastmem.Copier
}

func (p *plan) reset() {
	for i := range p.steps { // the user's buffers
		p.steps[i].dst, p.steps[i].a, p.steps[i].b = nil, nil, nil
	}
	p.steps, p.offsets, p.used = p.steps[:0], p.offsets[:0], 0
}

// aligned rounds n up to whole cache lines.
func aligned(n int) int { return (n + 63) &^ 63 }

// scratch returns n aligned bytes, of any content, that last until reset.
func (p *plan) scratch(n int) []byte {
	start := p.used
	p.used += aligned(n)
	if p.used > len(p.arena) { // the next such plan fits in one piece
		p.arena = make([]byte, p.used)
	}
	return p.arena[start : start+n : start+n]
}

// add appends a step. Both ends know when a message is empty, and skip it.
func (p *plan) add(act action, arg int, dst, a, b []byte) {
	if len(dst)+len(a) > 0 || act == doWait {
		p.steps = slices.Grow(p.steps, 1)[:len(p.steps)+1]
		s := &p.steps[len(p.steps)-1]
		s.action, s.arg, s.dst, s.a, s.b = act, arg, dst, a, b
	}
}

func (p *plan) send(to int, data []byte)  { p.add(doSend, to, nil, data, nil) }
func (p *plan) recv(from int, buf []byte) { p.add(doRecv, from, buf, nil, nil) }
func (p *plan) wait()                     { p.add(doWait, 0, nil, nil, nil) }
func (p *plan) combine(dst, a, b []byte)  { p.add(doCombine, 0, dst, a, b) }

func (p *plan) copy(dst, src []byte) {
	if !same(dst, src) {
		p.add(doCopy, 0, dst, src, nil)
	}
}

// exchange sends data, receives buf and waits.
func (p *plan) exchange(to int, data []byte, from int, buf []byte) {
	p.send(to, data)
	p.recv(from, buf)
	p.wait()
}

// local carries out a step that needs no other rank.
func (p *plan) local(s *step) {
	switch s.action {
	case doCombine:
		p.kernel(s.dst, s.a, s.b)
	case doCopy:
		p.copier.Copy(s.dst, s.a)
	case doPack:
		for i := s.arg; i < len(s.a); i += 2 * s.arg {
			copy(s.dst[(i-s.arg)/2:], s.a[i:min(i+s.arg, len(s.a))])
		}
	case doUnpack:
		for i := s.arg; i < len(s.dst); i += 2 * s.arg {
			copy(s.dst[i:min(i+s.arg, len(s.dst))], s.a[(i-s.arg)/2:])
		}
	case doReverse:
		for i := 0; i < len(s.a); i += s.arg {
			copy(s.dst[len(s.a)-i-s.arg:], s.a[i:i+s.arg])
		}
	}
}

// cuts divides a buffer into n blocks: at the given offsets, or else its units
// of size bytes as evenly as can be.
type cuts struct {
	n, units, size int
	offsets        []int
}

// cut returns the n blocks of buf, with counts of elements or else equal.
func (p *plan) cut(buf []byte, counts []int, elem, n int) cuts {
	if counts == nil {
		return cuts{n: n, units: n, size: len(buf) / n}
	}
	start, at := len(p.offsets), 0
	for _, count := range counts {
		p.offsets = append(p.offsets, at)
		at += count * elem
	}
	p.offsets = append(p.offsets, at)
	return cuts{n: n, offsets: p.offsets[start:]}
}

func (c *cuts) offset(i int) int {
	if c.offsets != nil {
		return c.offsets[i]
	}
	if c.units == c.n {
		return i * c.size
	}
	return int(int64(i)*int64(c.units)/int64(c.n)) * c.size
}

// span returns blocks lo to hi-1 of buf.
func (c *cuts) span(buf []byte, lo, hi int) []byte { return buf[c.offset(lo):c.offset(hi)] }

func (c *cuts) block(buf []byte, i int) []byte { return c.span(buf, i, i+1) }
