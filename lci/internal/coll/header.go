package coll

import (
	"encoding/binary"
	"fmt"

	"github.com/golci/golci/internal/fastmem"
)

const (
	headerSize = 16
	// lead is where a header lies in a cache line, so that its payload starts one.
	lead = fastmem.Line - headerSize
)

// A header starts each message of the spine. It is the signature of a call,
// which must be equal on all ranks, or the first fault that was found.
type header struct {
	// shape is the size in bytes, then a byte with the kind and the flags.
	// That of a fault has the topic in place of the size.
	shape uint64
	// detail is the root and a digest of the other arguments, or the two ranks
	// that a fault concerns.
	detail uint64
}

const (
	kindMask = 0x3f
	// flagEmpty says that no payload follows. It is no part of the signature.
	flagEmpty = 0x40
	flagFault = 0x80
)

// A topic is what ranks disagree on.
type topic uint8

const (
	onKind topic = iota
	onSize
	onRoot
	onDigest
	onArguments
)

func signature(kind Kind, size, root int, digest uint32) header {
	return header{uint64(size)<<8 | uint64(kind), uint64(root)<<32 | uint64(digest)}
}

func fault(on topic, a, b int) header {
	return header{uint64(on)<<8 | flagEmpty | flagFault, uint64(min(a, b))<<32 | uint64(max(a, b))}
}

func readHeader(b []byte) header {
	return header{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])}
}

func (h header) write(b []byte) {
	binary.LittleEndian.PutUint64(b, h.shape)
	binary.LittleEndian.PutUint64(b[8:], h.detail)
}

func (h header) empty() bool   { return h.shape&flagEmpty != 0 }
func (h header) isFault() bool { return h.shape&flagFault != 0 }

// agrees reports whether h and o are the same signature.
func (h header) agrees(o header) bool {
	return (h.shape^o.shape)&^flagEmpty == 0 && h.detail == o.detail && !h.isFault()
}

// against returns the fault between h, which is rank me's, and o, which is
// peer's and does not agree.
func (h header) against(o header, me, peer int) header {
	switch {
	case h.isFault():
		return h
	case o.isFault():
		return o
	case h.shape&kindMask != o.shape&kindMask:
		return fault(onKind, me, peer)
	case h.detail>>32 != o.detail>>32:
		return fault(onRoot, me, peer)
	case h.shape>>8 != o.shape>>8:
		return fault(onSize, me, peer)
	default:
		return fault(onDigest, me, peer)
	}
}

// err describes a fault.
func (h header) err() error {
	a, b := h.detail>>32, uint32(h.detail)
	on := "the operation, element type, counts or order"
	switch topic(h.shape >> 8) {
	case onArguments:
		return fmt.Errorf("%w: rank %d of the team gave bad arguments", ErrMismatch, a)
	case onKind:
		on = "which collective comes next"
	case onSize:
		on = "the size"
	case onRoot:
		on = "the root"
	}
	return fmt.Errorf("%w: ranks %d and %d of the team differ on %s", ErrMismatch, a, b, on)
}

// mix folds v into the hash h, with the finalizer of SplitMix64.
func mix(h, v uint64) uint64 {
	h += v + 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

func hashString(s string) (h uint64) {
	for i := range len(s) {
		h = mix(h, uint64(s[i]))
	}
	return h
}

// digest hashes the sizes of blocks. It is zero for nil counts.
func digest(counts []int, elem int) uint32 {
	var h uint64
	for _, count := range counts {
		h = mix(h, uint64(count*elem))
	}
	return uint32(h)
}
