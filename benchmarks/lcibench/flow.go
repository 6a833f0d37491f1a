package main

import (
	"encoding/binary"
	"fmt"
)

const (
	lineSize = 64
	wordSize = 8
)

// A flow is the contents of successive messages from one sender. The sender
// produces them with one copy of the flow, and the receiver consumes them with
// another.
type flow struct {
	size int
	// inspect says that -touch or -verify is set. Otherwise nobody looks at the
	// bytes.
	inspect, verify bool
	source          int
	key, count      uint64
	sink            byte
}

// flow returns the messages of size bytes that source sends on a channel.
func (o *options) flow(source, channel, size int) flow {
	key := mix(mix(mix(o.seed)+uint64(source)) + uint64(channel))
	return flow{size: size, inspect: o.touch || o.verify, verify: o.verify, source: source, key: key}
}

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// stride separates the words of a message. It is odd, so none repeats.
const stride = 0xd1342543de82ef95

// next returns the first word of the next message.
func (f *flow) next() uint64 {
	f.count++
	return mix(f.key + f.count)
}

// produce makes p the next message.
func (f *flow) produce(p []byte) {
	if f.inspect {
		f.write(p)
	}
}

// consume takes p as the next message.
func (f *flow) consume(p []byte) error {
	if f.inspect {
		return f.read(p)
	}
	return nil
}

// write and read are hidden from the race detector, which would make them ten
// times slower.
//
//go:norace
func (f *flow) write(p []byte) {
	if !f.verify {
		clear(p) // Go's memset
		return
	}
	word := f.next()
	for ; len(p) >= wordSize; p, word = p[wordSize:], word+stride {
		binary.LittleEndian.PutUint64(p, word)
	}
	for i := range p {
		p[i] = byte(word >> (8 * i))
	}
}

//go:norace
func (f *flow) read(p []byte) error {
	if !f.verify {
		f.touch(p)
		return nil
	}
	word := f.next()
	if len(p) != f.size {
		return fmt.Errorf("mismatch: message %d from rank %d has %d bytes, not %d", f.count, f.source, len(p), f.size)
	}
	at := 0
	for ; at+wordSize <= len(p) && binary.LittleEndian.Uint64(p[at:]) == word; at += wordSize {
		word += stride
	}
	for ; at < len(p); at, word = at+1, word>>8 { // the tail, or the word that differs
		if p[at] != byte(word) {
			return fmt.Errorf("mismatch: byte %d of message %d from rank %d is %#02x, not %#02x", at, f.count, f.source, p[at], byte(word))
		}
	}
	return nil
}

// touch reads a byte of each cache line of p.
func (f *flow) touch(p []byte) {
	var sum byte
	for i := 0; i < len(p); i += lineSize {
		sum += p[i]
	}
	f.sink = sum
}
