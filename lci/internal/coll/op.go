package coll

import "reflect"

// The types that built-in operations apply to.
type (
	// Integer is any integer type.
	Integer interface {
		~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
	}
	// Real is any integer or floating-point type.
	Real interface{ Integer | ~float32 | ~float64 }
	// Number is any integer, floating-point or complex type.
	Number interface {
		Real | ~complex64 | ~complex128
	}
)

// A kernel sets each element of dst to those of a and b combined. All three are
// equally long, and dst is either one of the others or apart from both.
type kernel func(dst, a, b []byte)

// An Op is the operation of a reduction, on one type.
type Op struct {
	kernel kernel
	// id is equal on ranks that mean the same operation.
	id       uint32
	commutes bool
}

// NewOp returns a user's operation.
func NewOp[T any](name string, fn func(a, b T) T) *Op {
	if fn == nil {
		return nil
	}
	id := mix(hashString(name), uint64(reflect.TypeFor[T]().Size()))
	return &Op{id: uint32(id), kernel: func(dst, a, b []byte) {
		d, x, y := views[T](dst, a, b)
		for i := range d {
			d[i] = fn(x[i], y[i])
		}
	}}
}

// Code names a built-in operation.
type Code uint8

// The built-in operations.
const (
	Sum Code = iota
	Product
	Min
	Max
	And
	Or
	Xor
	numCodes
)

// Builtin returns a built-in operation, which must apply to T.
func Builtin[T Number](code Code) *Op { return &builtins[reflect.TypeFor[T]().Kind()][code] }

var builtins [reflect.Complex128 + 1][numCodes]Op

func init() {
	for kind, kernels := range portable {
		for code, k := range kernels {
			if k != nil {
				k = vectorized(reflect.Kind(kind), Code(code), k)
				builtins[kind][code] = Op{k, uint32(mix(uint64(kind)<<8, uint64(code))), true}
			}
		}
	}
}

var portable = [len(builtins)][numCodes]kernel{
	reflect.Int: integers[int](), reflect.Uint: integers[uint](), reflect.Uintptr: integers[uintptr](),
	reflect.Int8: integers[int8](), reflect.Uint8: integers[uint8](),
	reflect.Int16: integers[int16](), reflect.Uint16: integers[uint16](),
	reflect.Int32: integers[int32](), reflect.Uint32: integers[uint32](),
	reflect.Int64: integers[int64](), reflect.Uint64: integers[uint64](),
	reflect.Float32:    {sum[float32], product[float32], least[float32], greatest[float32]},
	reflect.Float64:    {sum[float64], product[float64], least[float64], greatest[float64]},
	reflect.Complex64:  {sum[complex64], product[complex64]},
	reflect.Complex128: {sum[complex128], product[complex128]},
}

func integers[T Integer]() [numCodes]kernel {
	return [...]kernel{sum[T], product[T], least[T], greatest[T], and[T], or[T], xor[T]}
}

func sum[T Number](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = x[i] + y[i]
	}
}

func product[T Number](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = x[i] * y[i]
	}
}

func least[T Real](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func greatest[T Real](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = max(x[i], y[i])
	}
}

func and[T Integer](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = x[i] & y[i]
	}
}

func or[T Integer](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = x[i] | y[i]
	}
}

func xor[T Integer](dst, a, b []byte) {
	d, x, y := views[T](dst, a, b)
	for i := range d {
		d[i] = x[i] ^ y[i]
	}
}
