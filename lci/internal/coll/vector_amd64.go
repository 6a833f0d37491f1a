//go:build !purego

package coll

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

const (
	// stride is what a vector kernel handles in one turn. Its operands are a
	// positive multiple of it long.
	stride = 128
	// burst bounds one call, since assembly cannot be preempted.
	burst = 256 << 10
)

// vectorized returns the fastest kernel that gives the results of portable.
func vectorized(kind reflect.Kind, code Code, portable kernel) kernel {
	vector := vectorKernel(kind, code)
	if vector == nil || !cpu.X86.HasAVX2 {
		return portable
	}
	return func(dst, a, b []byte) {
		for len(dst) >= stride {
			n := min(len(dst)&^(stride-1), burst)
			vector(dst[:n], a[:n], b[:n])
			dst, a, b = dst[n:], a[n:], b[n:]
		}
		portable(dst, a, b)
	}
}

func vectorKernel(kind reflect.Kind, code Code) kernel {
	switch code {
	case Sum:
		switch kind {
		case reflect.Float32, reflect.Complex64:
			return sumFloat32
		case reflect.Float64, reflect.Complex128:
			return sumFloat64
		case reflect.Int32, reflect.Uint32:
			return sumInt32
		case reflect.Int, reflect.Uint, reflect.Int64, reflect.Uint64:
			return sumInt64
		}
	case And:
		return andBits
	case Or:
		return orBits
	case Xor:
		return xorBits
	}
	return nil
}

func sumFloat32(dst, a, b []byte)
func sumFloat64(dst, a, b []byte)
func sumInt32(dst, a, b []byte)
func sumInt64(dst, a, b []byte)
func andBits(dst, a, b []byte)
func orBits(dst, a, b []byte)
func xorBits(dst, a, b []byte)
