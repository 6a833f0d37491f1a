package server

// Bulk is a way to move large data without copying it through frames.
type Bulk uint8

const (
	// NoBulk leaves the protocol to cut large data into frames.
	NoBulk Bulk = iota
	// RMA offers [Read] and [Write] on a peer's registered memory.
	RMA
	// Tokens offers [Send] into a buffer that the peer posted with [Receive].
	Tokens
)

// Op is the kind of a [Transfer].
type Op uint8

const (
	// Read copies remote memory into Local.
	Read Op = iota
	// Write copies Local into remote memory, and is done only once the data is
	// visible to the peer's CPUs.
	Write
	// Send delivers Local into the peer's Receive with the same token and
	// length, which the peer has flushed before. It is done when Local is free.
	Send
	// Receive posts Local under a token.
	Receive
)

// TokenBits is the width of [Transfer.Token].
const TokenBits = 40

// A Transfer is one bulk operation. The protocol checks ranges and rights
// before it starts one.
type Transfer struct {
	Op Op
	// ID comes back in the transfer's [Done].
	ID uint64
	// Local is not empty, and lies within the buffer that Memory was
	// registered for. It is the server's until the Done.
	Local  []byte
	Memory Memory
	// Key and Offset name the remote bytes of a Read or Write: the key that
	// the peer's [Memory] gave, and a distance from the start of its buffer.
	Key    []byte
	Offset uint64
	// Token pairs a Send with a Receive. It is unique among the open Receives
	// of the receiving server, over all its peers.
	Token uint64
	// PeerBusy is a hint that the peer has transfers from this side to make.
	PeerBusy bool
}

// Access says what peers may do with registered memory. Local transfers may
// always read it. They write it only if it has [LocalWrite].
type Access uint8

// The rights on registered memory.
const (
	LocalWrite Access = 1 << iota
	RemoteRead
	RemoteWrite
)

// MaxKey is the longest key of a [Memory].
const MaxKey = 96

// Memory is a registered buffer.
type Memory interface {
	// AppendKey appends the key under which the peer of c, an [RMA]
	// connection, reaches the buffer. It appends nothing if that peer cannot.
	AppendKey(dst []byte, c Conn) []byte
	// Close ends the registration. No local transfer is using it.
	Close()
}

// A Mapper is a [Conn] that can map some of its peer's memory.
type Mapper interface {
	// Map returns the n bytes at the start of the buffer that key names, or
	// nil if they cannot be mapped. They stay mapped until release is called,
	// which any goroutine may do, even after the server has closed.
	Map(key []byte, n int) (mem []byte, release func())
}
