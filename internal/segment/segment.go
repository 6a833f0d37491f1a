// Package segment allocates memory that other processes on this host can map.
package segment

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Segment is a mapping of a file that has no name, so that nothing is left
// of it once the processes that hold it have ended.
type Segment struct {
	// ID is unique in this process.
	ID uint64
	// FD is the file, or -1 on a system that cannot share it.
	FD  int
	Mem []byte

	refs atomic.Int64
}

var (
	lastID atomic.Uint64
	mu     sync.Mutex                 // serialises changes to live
	live   atomic.Pointer[[]*Segment] // by address; copied on write
)

// Address returns the address of b's first byte.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// New returns a segment of size zeroed bytes, with one reference.
func New(size int) (*Segment, error) {
	fd, mem, err := Create("golci-memory", size)
	if err != nil {
		return nil, err
	}
	s := &Segment{ID: lastID.Add(1), FD: fd, Mem: mem}
	s.refs.Store(1)
	mu.Lock()
	defer mu.Unlock()
	all := slices.Insert(slices.Clone(snapshot()), after(snapshot(), Address(mem)), s)
	live.Store(&all)
	return s, nil
}

func snapshot() []*Segment {
	if all := live.Load(); all != nil {
		return *all
	}
	return nil
}

// after returns the index of the first segment that starts beyond addr.
func after(all []*Segment, addr uintptr) int {
	return sort.Search(len(all), func(i int) bool { return Address(all[i].Mem) > addr })
}

// Hold returns the segment that contains b, with a new reference, or nil.
func Hold(b []byte) *Segment {
	all := snapshot()
	i := after(all, Address(b))
	if i == 0 {
		return nil
	}
	s := all[i-1]
	if Address(b)+uintptr(len(b)) > Address(s.Mem)+uintptr(len(s.Mem)) {
		return nil
	}
	for refs := s.refs.Load(); refs > 0; refs = s.refs.Load() {
		if s.refs.CompareAndSwap(refs, refs+1) {
			return s
		}
	}
	return nil
}

// Freed reports whether the last reference is gone.
func (s *Segment) Freed() bool { return s.refs.Load() == 0 }

// Release drops a reference, if s is not nil. The last one frees the memory,
// also where other processes still map it.
func (s *Segment) Release() {
	if s == nil || s.refs.Add(-1) > 0 {
		return
	}
	mu.Lock()
	all := slices.DeleteFunc(slices.Clone(snapshot()), func(o *Segment) bool { return o == s })
	live.Store(&all)
	mu.Unlock()
	discard(s.FD, len(s.Mem))
	_ = unix.Munmap(s.Mem) // fails only for a slice that was not mapped
}
