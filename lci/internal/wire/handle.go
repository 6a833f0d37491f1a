package wire

// HandleSize is the length of a [Handle].
const HandleSize = 32

// A Handle names a region: its owner, properties, serial number, size and a
// random word. The owner honours only an exact copy, so any bytes are safe to
// read as one.
type Handle [HandleSize]byte

// The properties of a region.
const (
	// Valid is set in every handle, so that the zero Handle is not one.
	Valid = 1 << iota
	Writable
	// Shared says that ranks on the owner's host can map the region.
	Shared
)

// NewHandle makes a handle.
func NewHandle(rank int, properties uint32, serial uint64, size int, random uint64) (h Handle) {
	le.PutUint32(h[0:], uint32(rank))
	le.PutUint32(h[4:], properties|Valid)
	le.PutUint64(h[8:], serial)
	le.PutUint64(h[16:], uint64(size))
	le.PutUint64(h[24:], random)
	return h
}

// Equal is ==, without a call.
func (h *Handle) Equal(o *Handle) bool {
	return le.Uint64(h[0:]) == le.Uint64(o[0:]) && le.Uint64(h[8:]) == le.Uint64(o[8:]) &&
		le.Uint64(h[16:]) == le.Uint64(o[16:]) && le.Uint64(h[24:]) == le.Uint64(o[24:])
}

// Rank returns the world rank of the region's owner.
func (h *Handle) Rank() int { return int(le.Uint32(h[0:])) }

// Is reports whether the region has a property.
func (h *Handle) Is(property uint32) bool { return le.Uint32(h[4:])&property != 0 }

// Serial returns the region's number at its owner.
func (h *Handle) Serial() uint64 { return le.Uint64(h[8:]) }

// Len returns the region's size.
func (h *Handle) Len() int { return int(le.Uint64(h[16:])) }

// Check says whether n bytes at offset may be read, or written.
func (h *Handle) Check(offset uint64, n int, write bool) Code {
	size := uint64(h.Len())
	switch {
	case !h.Is(Valid) || h.Len() < 0:
		return BadHandle
	case offset > size || uint64(n) > size-offset:
		return Range
	case write && !h.Is(Writable):
		return ReadOnly
	}
	return OK
}

// UpdateOp is an atomic operation.
type UpdateOp uint8

// The atomic operations.
const (
	Add UpdateOp = iota
	Swap
	CompareAndSwap
)

// An Update is the Extra of an Atomic offer. Its Finish carries the old value.
type Update struct {
	Op              UpdateOp
	Operand, Expect uint64
}

// Append appends u's encoding.
func (u Update) Append(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(append(b, byte(u.Op)), u.Operand), u.Expect)
}

// ParseUpdate decodes an Update.
func ParseUpdate(b []byte) (Update, error) {
	if len(b) != 17 || UpdateOp(b[0]) > CompareAndSwap {
		return Update{}, ErrMalformed
	}
	return Update{UpdateOp(b[0]), le.Uint64(b[1:]), le.Uint64(b[9:])}, nil
}
