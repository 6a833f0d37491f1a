//go:build psm2 && linux && cgo

package psm2

// messageSize is the longest message. It fits one packet of the library, on
// the wire and in shared memory, so that a receive is never half done.
const messageSize = 8000

// A tag labels a message. From its first bit it holds:
//
//	token   40 bits
//	rank    24 bits: the sender's
//	piece   24 bits: from 1 in a transfer; 0 for frames, or for no payload
//	credits  8 bits: messages of the receiver's that the sender has taken
type tag [3]uint32

const (
	maxRanks    = 1 << 24
	maxTransfer = 1 << 30
)

func newTag(token uint64, rank, piece, credits int) tag {
	return tag{uint32(token), uint32(token>>32) | uint32(rank)<<8, uint32(piece)<<8 | uint32(credits)}
}

func (t tag) rank() int    { return int(t[1] >> 8) }
func (t tag) credits() int { return int(t[2] & creditMask) }

// piece returns the part of buf that travels under the given number.
func piece(buf []byte, number int) []byte {
	start := min((number-1)*messageSize, len(buf))
	return buf[start:min(start+messageSize, len(buf))]
}

const (
	// maxWindow is how many messages may be on their way to one peer.
	maxWindow = 32
	// sharedSlots is a little less than the messages that an endpoint's
	// shared-memory queue holds, from all its senders together.
	sharedSlots = 240
)

// window returns the credits that a connection starts with.
func window(size int, sharesMemory bool) int {
	if !sharesMemory {
		return maxWindow
	}
	return min(max(sharedSlots/(size-1), 1), maxWindow)
}

// A cookie ties a result to what was started: a kind, and an index above it.
type cookie uintptr

const (
	sentPacket  cookie = iota // indexes the hub's packets
	sentCredits               // is the peer's rank
	gotPacket                 // indexes the inbox
	gotPiece                  // indexes the lanes

	kindBits = 2
)

func (c cookie) at(index int) cookie { return c | cookie(index)<<kindBits }
func (c cookie) kind() cookie        { return c & (1<<kindBits - 1) }
func (c cookie) index() int          { return int(c >> kindBits) }
