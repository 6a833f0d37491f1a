package coll

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// checkKernel holds a built-in kernel, vectorized or not, against fn, with the
// result apart from the operands and over each of them.
func checkKernel[T Number](t *testing.T, code Code, random func() T, fn func(a, b T) T) {
	t.Helper()
	size := int(unsafe.Sizeof(*new(T)))
	for _, n := range []int{0, 1, 15, 16, 17, 131, 300<<10/size + 3} {
		fresh := func() []byte { return make([]byte, (n+1)*size)[size:] } // off a vector's alignment
		a, b, want := fresh(), fresh(), fresh()
		w, x, y := views[T](want, a, b)
		for i := range w {
			x[i], y[i] = random(), random()
			w[i] = fn(x[i], y[i])
		}
		apart, overA, overB := fresh(), slices.Clone(a), slices.Clone(b)
		k := Builtin[T](code).kernel
		k(apart, a, b)
		k(overA, overA, b)
		k(overB, a, overB)
		for _, got := range [][]byte{apart, overA, overB} {
			require.True(t, slices.Equal(w, view[T](got)), "operation %d on %d of %v", code, n, reflect.TypeFor[T]())
		}
	}
}

func checkNumber[T Number](t *testing.T, random func() T) {
	checkKernel(t, Sum, random, func(a, b T) T { return a + b })
	checkKernel(t, Product, random, func(a, b T) T { return a * b })
}

func checkReal[T Real](t *testing.T, random func() T) {
	checkNumber(t, random)
	checkKernel(t, Min, random, func(a, b T) T { return min(a, b) })
	checkKernel(t, Max, random, func(a, b T) T { return max(a, b) })
}

func checkInteger[T Integer](t *testing.T, rng *rand.Rand) {
	random := func() T { return T(rng.Uint64()) }
	checkReal(t, random)
	checkKernel(t, And, random, func(a, b T) T { return a & b })
	checkKernel(t, Or, random, func(a, b T) T { return a | b })
	checkKernel(t, Xor, random, func(a, b T) T { return a ^ b })
}

func TestBuiltinKernels(t *testing.T) {
	type named int16
	rng := rand.New(rand.NewPCG(1, 2))
	for _, check := range []func(*testing.T, *rand.Rand){
		checkInteger[int], checkInteger[int8], checkInteger[named], checkInteger[int32], checkInteger[int64],
		checkInteger[uint], checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
		checkInteger[uintptr],
	} {
		check(t, rng)
	}
	// Whole parts keep a complex product exact, whether or not it is fused.
	whole := func() float64 { return math.Round(100 * rng.NormFloat64()) }
	checkReal(t, rng.NormFloat64)
	checkReal(t, func() float32 { return float32(rng.NormFloat64()) })
	checkNumber(t, func() complex128 { return complex(whole(), whole()) })
	checkNumber(t, func() complex64 { return complex64(complex(whole(), whole())) })
}
