package lci

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Bytes returns the memory of s, without copying, for use as any buffer. All
// ranks are taken to lay T out alike. It panics if T holds pointers, which
// would mean nothing to another rank.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*plainSize[T]())
}

// Slice returns the memory of b as a slice of T, without copying: the inverse
// of [Bytes]. It fails unless b is aligned for T and holds a whole number of
// them. Packets, [Runtime.Alloc] and Go's own allocations are aligned.
func Slice[T any](b []byte) ([]T, error) {
	size := plainSize[T]()
	if len(b) == 0 {
		return nil, nil
	}
	p := unsafe.Pointer(unsafe.SliceData(b))
	if size == 0 || len(b)%size != 0 || uintptr(p)%unsafe.Alignof(*new(T)) != 0 {
		return nil, fmt.Errorf("%w: %d bytes at %p are not a whole, aligned slice of %v", ErrInvalid, len(b), p, reflect.TypeFor[T]())
	}
	return unsafe.Slice((*T)(p), len(b)/size), nil
}

// BytesOf is [Bytes] for the one value that p points to.
func BytesOf[T any](p *T) []byte { return Bytes(unsafe.Slice(p, 1)) }

// FromBytes returns a copy of the T in b, which need not be aligned: the inverse
// of [BytesOf]. It fails unless b is exactly as long as a T.
func FromBytes[T any](b []byte) (v T, err error) {
	if len(b) != plainSize[T]() {
		return v, fmt.Errorf("%w: %d bytes are not one %v, which takes %d", ErrInvalid, len(b), reflect.TypeFor[T](), plainSize[T]())
	}
	copy(BytesOf(&v), b)
	return v, nil
}

// plainTypes holds the composite types that were found free of pointers.
var plainTypes sync.Map

func plainSize[T any]() int {
	t := reflect.TypeFor[T]()
	// What is aligned less than a pointer holds none.
	if unsafe.Alignof(*new(T)) >= unsafe.Alignof(uintptr(0)) && !isNumber(t) {
		first := &firstPlain[unsafe.Sizeof(*new(T))/8%uintptr(len(firstPlain))]
		if known := first.Load(); known == nil || *known != t {
			checkPlain(t, first)
		}
	}
	return int(unsafe.Sizeof(*new(T)))
}

// firstPlain has the first of plainTypes for each of a few sizes. It spares most
// programs the map.
var firstPlain [32]atomic.Pointer[reflect.Type]

func checkPlain(t reflect.Type, first *atomic.Pointer[reflect.Type]) {
	if _, ok := plainTypes.Load(t); ok {
		return
	}
	if !isPlain(t) {
		panic(fmt.Sprintf("lci: %v holds pointers, and cannot be sent as bytes", t))
	}
	plainTypes.Store(t, nil)
	first.CompareAndSwap(nil, new(t))
}

func isNumber(t reflect.Type) bool {
	k := t.Kind()
	return reflect.Bool <= k && k <= reflect.Complex128
}

func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPlain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlain(field.Type) {
				return false
			}
		}
		return true
	default:
		return isNumber(t)
	}
}
