package proto

import (
	"math/bits"
	"sync"

	"github.com/golci/golci/pool"
)

// maxEager is the longest payload that is sent unasked.
const maxEager = pool.MaxSize << len(large)

// large has, for each power of two, buffers for eager payloads that fit no packet.
var large [3]sync.Pool

func largeClass(n int) int { return bits.Len(uint(n-1)/pool.MaxSize) - 1 }

func getLarge(n int) *[]byte {
	if b, ok := large[largeClass(n)].Get().(*[]byte); ok {
		return b
	}
	b := make([]byte, 2*pool.MaxSize<<largeClass(n))
	return &b
}

func putLarge(b *[]byte) { large[largeClass(len(*b))].Put(b) }
