package fastmem

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStreamAgreesWithCopy(t *testing.T) {
	src := make([]byte, 1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for offset := range 2 * Line {
		for _, n := range []int{0, 1, Line - 1, Line, 2*Line + 1, 700} {
			got, want := make([]byte, 1024), make([]byte, 1024)
			Own(got[offset:][:n])
			Stream(got[offset:], src[3:][:n])
			copy(want[offset:], src[3:][:n])
			require.Equal(t, want, got, "offset %d, length %d", offset, n)
		}
	}
}

func TestCopyAgreesWithCopy(t *testing.T) {
	const n = 3*copyPiece + 5
	mem := make([]byte, 2*n+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(mem)
	for _, apart := range []int{0, 1, copyPiece + 1, n - 1, n} {
		for _, at := range [][2]int{{0, apart}, {apart, 0}} {
			got, want := bytes.Clone(mem), bytes.Clone(mem)
			Copy(got[at[0]:], got[at[1]:][:n])
			copy(want[at[0]:], want[at[1]:][:n])
			require.True(t, bytes.Equal(want, got), "to %d from %d", at[0], at[1])
		}
	}
}

// Of two goroutines that each publish, fence and then load the other's word, at
// least one sees it. Without the fence both can miss.
func TestFenceOrdersPublishBeforeLoad(t *testing.T) {
	const rounds = 20000
	var words [2][rounds]atomic.Uint64
	var saw [2][rounds]uint64
	var arrived atomic.Int32
	done := make(chan struct{})
	for me := range 2 {
		go func() {
			for i := range rounds {
				arrived.Add(1)
				for spins := 0; arrived.Load() < int32(2*i+2) && spins < 200; spins++ {
					Relax()
				}
				Publish(&words[me][i], 1)
				Fence()
				saw[me][i] = words[1-me][i].Load()
			}
			done <- struct{}{}
		}()
	}
	<-done
	<-done
	for i := range rounds {
		require.NotZero(t, saw[0][i]+saw[1][i], "round %d", i)
	}
}
