package lci

import "github.com/golci/golci/lci/internal/coll"

// An Op combines the elements of a reduction. How the operands are grouped
// depends only on the team, its hosts and the collective's arguments, so a
// floating-point result is the same in every run.
type Op[T any] struct{ op *coll.Op }

// The types that built-in operations apply to.
type (
	// Integer is any integer type.
	Integer interface {
		~int | ~int8 | ~int16 | ~int32 | ~int64 |
			~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
	}
	// Real is any integer or floating-point type.
	Real interface{ Integer | ~float32 | ~float64 }
	// Number is any integer, floating-point or complex type.
	Number interface {
		Real | ~complex64 | ~complex128
	}
)

// Sum adds. Integers wrap around.
func Sum[T Number]() Op[T] { return Op[T]{coll.Builtin[T](coll.Sum)} }

// Product multiplies. Integers wrap around.
func Product[T Number]() Op[T] { return Op[T]{coll.Builtin[T](coll.Product)} }

// Min takes the least, as the built-in min does: a NaN wins.
func Min[T Real]() Op[T] { return Op[T]{coll.Builtin[T](coll.Min)} }

// Max takes the greatest, as the built-in max does: a NaN wins.
func Max[T Real]() Op[T] { return Op[T]{coll.Builtin[T](coll.Max)} }

// And is the bitwise and.
func And[T Integer]() Op[T] { return Op[T]{coll.Builtin[T](coll.And)} }

// Or is the bitwise or.
func Or[T Integer]() Op[T] { return Op[T]{coll.Builtin[T](coll.Or)} }

// Xor is the bitwise exclusive or.
func Xor[T Integer]() Op[T] { return Op[T]{coll.Builtin[T](coll.Xor)} }

// NewOp returns the operation fn, which must be associative but need not
// commute: a stands for lower ranks than b. Ranks compare names to check that
// they use the same one. fn may run on any goroutine that drives progress.
// NewOp panics, as [Bytes] does, if T holds pointers.
func NewOp[T any](name string, fn func(a, b T) T) Op[T] {
	plainSize[T]()
	return Op[T]{coll.NewOp(name, fn)}
}
