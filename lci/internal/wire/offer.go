package wire

// Flags says which optional parts an [Offer] has.
type Flags uint8

const (
	// HasInline says that the payload is in the offer.
	HasInline Flags = 1 << iota
	// HasBulk says that the payload is registered for transfers.
	HasBulk
	// HasHandle says that the offer names a region.
	HasHandle
	// HasNotify says that Extra is a notification, with the frame's tag.
	HasNotify
)

// MaxExtra is the longest [Offer.Extra].
const MaxExtra = 255

// MaxOfferHeader bounds an offer without its inline payload.
const MaxOfferHeader = 512

const offerFixed = 3 + 3*8

// An Offer is an operation that its receiver answers, at last with a Finish.
type Offer struct {
	Kind  Kind
	Flags Flags
	// ID names the operation at its sender.
	ID uint64
	// Size is the length of the payload, or of the data asked for.
	Size int
	Arg  uint64

	Handle Handle
	Bulk   Bulk
	// Extra holds a notification or the operands of an Atomic.
	Extra  []byte
	Inline []byte
}

// Bulk says how to transfer an offer's payload.
type Bulk struct {
	// Chunk is the largest transfer that the sender makes.
	Chunk int
	// Key, which is empty for token transfers, and Offset locate the payload.
	Offset uint64
	Key    []byte
}

// Append appends o's encoding, without Inline: the caller appends that.
func (o *Offer) Append(b []byte) []byte {
	b = append(b, byte(o.Kind), byte(o.Flags), byte(len(o.Extra)))
	b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, o.ID), uint64(o.Size)), o.Arg)
	if o.Flags&HasHandle != 0 {
		b = append(b, o.Handle[:]...)
	}
	if o.Flags&HasBulk != 0 {
		b = le.AppendUint64(le.AppendUint64(b, uint64(o.Bulk.Chunk)), o.Bulk.Offset)
		b = append(append(b, byte(len(o.Bulk.Key))), o.Bulk.Key...)
	}
	return append(b, o.Extra...)
}

// Parse decodes b into o, whose slices then point into b.
func (o *Offer) Parse(b []byte) error {
	if len(b) < offerFixed {
		return ErrMalformed
	}
	*o = Offer{Kind: Kind(b[0]), Flags: Flags(b[1]), ID: le.Uint64(b[3:]), Size: int(le.Uint64(b[11:])), Arg: le.Uint64(b[19:])}
	extra, b := int(b[2]), b[offerFixed:]
	if o.Flags&HasHandle != 0 {
		if len(b) < HandleSize {
			return ErrMalformed
		}
		o.Handle, b = Handle(b), b[HandleSize:]
	}
	if o.Flags&HasBulk != 0 {
		if len(b) < 17 || len(b) < 17+int(b[16]) || int(le.Uint64(b)) <= 0 {
			return ErrMalformed
		}
		end := 17 + int(b[16])
		o.Bulk, b = Bulk{int(le.Uint64(b)), le.Uint64(b[8:]), b[17:end]}, b[end:]
	}
	if len(b) < extra || o.Size < 0 || o.Kind < Send || o.Kind > Revoke {
		return ErrMalformed
	}
	o.Extra, o.Inline = b[:extra], b[extra:]
	if inline := o.Flags&HasInline != 0; inline && len(o.Inline) != o.Size || !inline && len(o.Inline) != 0 {
		return ErrMalformed
	}
	return nil
}

// AppendSizes appends the table of a Parts offer.
func AppendSizes(b []byte, parts [][]byte) []byte {
	for _, part := range parts {
		b = le.AppendUint64(b, uint64(len(part)))
	}
	return b
}

// TableSize returns the length of the table of n parts.
func TableSize(n int) int { return 8 * n }

// ParseSizes decodes the table of a Parts offer, whose sizes add up to total.
func ParseSizes(table []byte, total int) ([]int, error) {
	sizes := make([]int, len(table)/8)
	for i := range sizes {
		if sizes[i] = int(le.Uint64(table[8*i:])); sizes[i] < 0 || sizes[i] > total {
			return nil, ErrMalformed
		}
		total -= sizes[i]
	}
	if total != 0 || len(table)%8 != 0 {
		return nil, ErrMalformed
	}
	return sizes, nil
}
