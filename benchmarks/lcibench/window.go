package main

import (
	"reflect"
	"slices"

	"github.com/golci/golci/lci"
)

const pageSize = 4096

// windowLen returns the number of messages that a stream has in flight.
func windowLen(size int) int {
	if size <= 64<<10 {
		return 64
	}
	return 8
}

// A block is a buffer in the memory that -mem asks for.
type block struct {
	bytes []byte
	// region holds bytes, from start on, if the library knows of them.
	region *lci.Region
	start  int
}

// alloc returns size bytes that lie -offset past a page boundary, and last
// for the trial. Their pages are in memory.
func (b *bench) alloc(size int) (block, error) {
	var k block
	if b.mem == "shared" {
		region, err := b.rt.Alloc(b.offset + size + 1)
		if err != nil {
			return k, err
		}
		b.deregisterLater(region)
		k = block{region.Bytes()[b.offset:][:size], region, b.offset}
	} else {
		heap := make([]byte, pageSize+b.offset+size)
		skip := int(-reflect.ValueOf(heap).Pointer() % pageSize)
		k.bytes = heap[skip+b.offset:][:size]
	}
	for i := copy(k.bytes, "\x01"); i < size; {
		i += copy(k.bytes[i:], k.bytes[:i])
	}
	return k, nil
}

// allocTwo returns a block to send from and one to receive into.
func (b *bench) allocTwo(size int) (out, in block, err error) {
	if out, err = b.alloc(size); err == nil {
		in, err = b.alloc(size)
	}
	return out, in, err
}

func (b *bench) deregisterLater(r *lci.Region) {
	b.afterTrial(func() error { return r.PostDeregister(nil) })
}

// A remote is the other rank's block.
type remote struct {
	handle lci.Handle
	start  int
}

// expose opens k to the other rank of a pair, and returns the block that that
// rank has exposed.
func (b *bench) expose(k block) (theirs remote, err error) {
	if k.region == nil {
		if k.region, err = b.rt.Register(k.bytes); err != nil {
			return theirs, err
		}
		b.deregisterLater(k.region)
	}
	mine := k.region.Handle()
	theirs.start = k.start
	err = b.swap(1-b.rank, mine[:], theirs.handle[:])
	return theirs, err
}

// A window is adjacent buffers for the messages of a flow.
type window struct {
	flow
	all   []byte
	slots [][]byte
	// floats is slots again, under -typed.
	floats [][]float64
}

// window returns n buffers for f at the start of mem.
func (b *bench) window(mem []byte, n int, f flow) window {
	w := window{flow: f, all: mem[:n*f.size], slots: make([][]byte, n)}
	for i := range n {
		w.slots[i] = slices.Clip(mem[i*f.size:][:f.size])
		if b.typed {
			floats, _ := lci.Slice[float64](w.slots[i]) // options.check saw to the alignment
			w.floats = append(w.floats, floats)
		}
	}
	return w
}

// slot returns a buffer as a program would pass it. It must stay small enough
// to be inlined.
func (w *window) slot(i int) []byte {
	if w.floats != nil {
		return w.convert(i)
	}
	return w.slots[i]
}

//go:noinline
func (w *window) convert(i int) []byte { return lci.Bytes(w.floats[i]) }

func (w *window) produceAll() {
	if w.inspect {
		for _, p := range w.slots {
			w.write(p)
		}
	}
}

// produceStep is produceAll as a step of a round.
func (w *window) produceStep() error {
	w.produceAll()
	return nil
}

func (w *window) consumeAll() error {
	if !w.verify {
		return w.consume(w.all)
	}
	for _, p := range w.slots {
		if err := w.read(p); err != nil {
			return err
		}
	}
	return nil
}
