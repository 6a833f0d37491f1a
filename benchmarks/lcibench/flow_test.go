package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVerifyFindsEveryFlippedBit(t *testing.T) {
	o := &options{verify: true}
	for _, size := range []int{1, 7, 8, 9, 64, 67} {
		fresh, message := o.flow(0, 0, size), make([]byte, size)
		consume := func(p []byte) error { f := fresh; return f.consume(p) }
		sender := fresh
		sender.produce(message)
		require.NoError(t, consume(message))
		for bit := range 8 * size {
			message[bit/8] ^= 1 << (bit % 8)
			assert.ErrorContains(t, consume(message), fmt.Sprintf("byte %d of message 1", bit/8))
			message[bit/8] ^= 1 << (bit % 8)
		}
		assert.ErrorContains(t, consume(message[:size-1]), fmt.Sprint("bytes, not ", size))
	}
}

func TestNoWordRepeats(t *testing.T) {
	o, seen := &options{verify: true}, map[string]bool{}
	message := make([]byte, 4*wordSize)
	for i := range 16 {
		f := o.flow(i/4, i%4, len(message))
		for range 100 {
			f.produce(message)
			for at := 0; at < len(message); at += wordSize {
				seen[string(message[at:at+wordSize])] = true
			}
		}
	}
	assert.Equal(t, 16*100*4, len(seen))
}

func TestPercentile(t *testing.T) {
	nine := []int{1, 2, 3, 4, 5, 6, 7, 8, 9}
	assert.Equal(t, 5, percentile(nine, 50))
	assert.Equal(t, 9, percentile(nine, 99))
	assert.Equal(t, 1, percentile(nine[:1], 50))
}
