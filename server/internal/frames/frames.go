// Package frames packs many [server.Frame] values into a packet or a byte
// stream, and parses them back.
//
// A record is a header of [HeaderSize] bytes and then its body, with no
// padding. The header holds, in little-endian order:
//
//	length  24 bits
//	kind     8 bits: 0 for a frame, else a [Control], which has no body
//	head    32 bits
//	tag     64 bits
package frames

import (
	"encoding/binary"
	"errors"

	"github.com/golci/golci/server"
)

const (
	// HeaderSize is what a frame takes beyond its body.
	HeaderSize = 16
	// MaxBody is the longest body that a header can describe.
	MaxBody = 1<<kindShift - 1

	kindShift = 24
)

// The ways in which bytes fail to be frames.
var (
	ErrTooLong   = errors.New("a frame is longer than the connection allows")
	ErrMalformed = errors.New("a packet does not consist of whole frames")
)

// Append appends a frame, whose body is at most [MaxBody] bytes, to dst. It
// writes in place if dst has capacity for HeaderSize+len(body) more bytes.
func Append(dst []byte, head uint32, tag uint64, body []byte) []byte {
	return append(AppendHeader(dst, head, tag, len(body)), body...)
}

// AppendHeader is [Append] for a body of n bytes that the caller sends itself.
func AppendHeader(dst []byte, head uint32, tag uint64, n int) []byte {
	if n > MaxBody {
		panic("frames: body longer than MaxBody")
	}
	return appendHeader(dst, uint32(n), head, tag)
}

// Fits reports whether [Append] can add a body of n bytes to dst in place.
func Fits(dst []byte, n int) bool { return cap(dst)-len(dst) >= HeaderSize+n }

func appendHeader(dst []byte, lengthAndKind, head uint32, tag uint64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(lengthAndKind)|uint64(head)<<32)
	return binary.LittleEndian.AppendUint64(dst, tag)
}

// Size returns the length of the record that src starts with, as far as its header
// has come.
func Size(src []byte) int {
	if len(src) < HeaderSize {
		return HeaderSize
	}
	return HeaderSize + int(binary.LittleEndian.Uint32(src)&MaxBody)
}

// Parse appends the frames at the start of src to dst, as coming from peer,
// and returns the bytes that it did not use. It stops before an incomplete
// record or a [Control], and with [ErrTooLong] before a frame whose header
// claims more than maxBody bytes. The bodies alias src.
func Parse(dst []server.Frame, peer int32, src []byte, maxBody int) (_ []server.Frame, rest []byte, _ error) {
	for len(src) >= HeaderSize {
		word := binary.LittleEndian.Uint64(src)
		if uint32(word) > MaxBody {
			break
		}
		end := HeaderSize + int(uint32(word))
		if end-HeaderSize > maxBody {
			return dst, src, ErrTooLong
		}
		if end > len(src) {
			break
		}
		dst = append(dst, server.Frame{
			Peer: peer,
			Head: uint32(word >> 32),
			Tag:  binary.LittleEndian.Uint64(src[8:]),
			Body: src[HeaderSize:end:end],
		})
		src = src[end:]
	}
	return dst, src, nil
}

// ParsePacket is [Parse] for a packet, which holds whole frames and nothing
// else. After an error it has appended nothing.
func ParsePacket(dst []server.Frame, peer int32, packet []byte, maxBody int) ([]server.Frame, error) {
	all, rest, err := Parse(dst, peer, packet, maxBody)
	if err == nil && len(rest) > 0 {
		err = ErrMalformed
	}
	if err != nil {
		return all[:len(dst)], err
	}
	return all, nil
}

// A Control is a record that a server sends for its own ends, between frames.
type Control struct {
	// Kind is not zero.
	Kind uint8
	Head uint32
	Tag  uint64
}

// AppendControl appends the HeaderSize bytes of c to dst.
func AppendControl(dst []byte, c Control) []byte {
	return appendHeader(dst, uint32(c.Kind)<<kindShift, c.Head, c.Tag)
}

// ParseControl returns the control record in the first HeaderSize bytes of
// src. It reports false if src is shorter, or starts with a frame.
func ParseControl(src []byte) (Control, bool) {
	if len(src) < HeaderSize {
		return Control{}, false
	}
	word := binary.LittleEndian.Uint64(src)
	c := Control{Kind: uint8(word >> kindShift), Head: uint32(word >> 32), Tag: binary.LittleEndian.Uint64(src[8:])}
	return c, c.Kind != 0
}
