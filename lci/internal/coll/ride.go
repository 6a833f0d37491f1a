package coll

// A ride is how the data of a call gets on the spine and off it. It holds
// offsets and no buffer, so the next call of the same form takes it as it is.
type ride struct {
	// start is the header that the spine starts with, and size that of its payload.
	start header
	size  int
	// sparse says that the payload is zero but for this rank's part.
	sparse bool
	// on goes from the source to the payload. After the spine, stay goes from the
	// source to the destination, and then off from the payload.
	on, stay, off move
	// A stride that is not zero repeats off, that far apart in the payload, until
	// the destination is full.
	stride int
	// direct says that the spine's last merge goes to the destination, in place of off.
	direct bool
}

// A move copies n bytes between two offsets.
type move struct{ to, from, n int }

func (m *move) do(dst, src []byte) {
	if m.n > 0 {
		copy(dst[m.to:], src[m.from:m.from+m.n])
	}
}

// A form is all that decides the ride of a call without counts.
type form struct {
	kind                 Kind
	root, elem, dst, src int
	op                   *Op
}

func (c *Call) form() form { return form{c.Kind, c.Root, c.Elem, len(c.Dst), len(c.Src), c.Op} }

// fits reports whether c has the form f.
func (c *Call) fits(f *form) bool {
	return c.Kind == f.kind && c.Root == f.root && c.Elem == f.elem && len(c.Dst) == f.dst && len(c.Src) == f.src &&
		c.Op == f.op && c.DstCounts == nil && c.SrcCounts == nil
}

// board gives the spine its first value.
func (r *run) board(c *Call) {
	r.header, r.value = r.start, r.outbox
	if r.size == 0 {
		return
	}
	payload := r.value[headerSize:]
	if r.sparse {
		clear(payload)
	}
	r.on.do(payload, c.Src)
	r.dst, r.src = c.Dst, c.Src
}

// alight delivers the spine's last value.
func (r *run) alight() {
	payload := r.value[headerSize:]
	r.stay.do(r.dst, r.src)
	r.off.do(r.dst, payload)
	for m := r.off; r.stride > 0 && m.to+m.n < len(r.dst); {
		m.to, m.from = m.to+m.n, m.from+r.stride
		m.do(r.dst, payload)
	}
}
