package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/golci/golci/internal/fastmem"
)

const (
	page = 4096
	// apart keeps two words out of one pair of lines, which CPUs fetch together.
	apart = 2 * fastmem.Line

	maxFrame   = 32<<10 + 512
	headerSize = 16 // a header word and the tag
	batons     = 2
	maxBaton   = 4<<10 + 128
	batonSpan  = 2 * page
	jobSlots   = 16
)

// The states of a bell.
const (
	quiet = iota
	rung
	asleep
)

// A side is what one end of a connection shows the other.
type side struct {
	// parked is set by its owner, and cleared by the other end, which then rings
	// the owner's bell. closed says that the owner has stopped, and attaches
	// that it can reach the other's memory.
	parked, closed, attaches atomic.Uint32
	_                        [apart - 12]byte
	// read is how far the owner is done with the ring that it reads.
	read atomic.Uint64
	_    [apart - 8]byte
	jobs [jobSlots]job
}

// The file of a pair holds a page for each side, the batons, and then the rings.
const (
	batonsAt = 2 * page
	ringsAt  = batonsAt + batons*batonSpan
	_        = page - unsafe.Sizeof(side{})
)

// ringSize trades the memory of a large job against the speed of a small one.
func ringSize(ranks int) int {
	if ranks <= 8 {
		return 1 << 20
	}
	return 256 << 10
}

func sideAt(mem []byte, index int) *side { return (*side)(unsafe.Pointer(&mem[index*page])) }

func bellAt(mem []byte) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&mem[0])) }

// A header is the first 16 bytes of a record or baton.
type header struct {
	// word announces the record: see pack.
	word atomic.Uint64
	tag  uint64
}

// headerAt returns the header at a multiple of 8 in mem, which has room for it.
func headerAt(mem []byte, offset int) *header { return (*header)(unsafe.Pointer(&mem[offset])) }

// pack makes a header word. Frames are numbered across ring and batons, and the
// reader takes only the one that is next.
func pack(head uint32, code, seq uint16) uint64 {
	return uint64(head)<<32 | uint64(code)<<16 | uint64(seq)
}

func unpack(word uint64) (head uint32, code, seq uint16) {
	return uint32(word >> 32), uint16(word >> 16), uint16(word)
}

// In a ring, the code of a frame is its length plus one, and zero means that
// nothing is there yet. In a baton it is the length, and the writer's side in
// the top bit.
const (
	// wrapCode says that the next record is at the start of the ring.
	wrapCode = 0xffff
	// helpCode asks for help with the job whose slot is the tag.
	helpCode = 0xfffe
	// pieceCode marks a relayed chunk, whose length is the head.
	pieceCode = 0xfffd
	batonSide = 15
)
