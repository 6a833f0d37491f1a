package fastmem

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWaysAgreeWithCopy(t *testing.T) {
	src := make([]byte, 2*copyPiece+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for w := range streaming + 1 {
		for offset := range 2 * Line {
			for _, n := range []int{0, 1, Line - 1, Line, 2*Line + 1, 700} {
				got, want := make([]byte, 1024), make([]byte, 1024)
				Own(got[offset:][:n])
				w.copy(got[offset:][:n], src[3:][:n])
				copy(want[offset:], src[3:][:n])
				require.Equal(t, want, got, "way %d, offset %d, length %d", w, offset, n)
			}
		}
		got := make([]byte, len(src))
		w.copy(got, src)
		require.True(t, bytes.Equal(src, got), "way %d", w)
	}
}

// Whichever way a Copier has chosen or is trying, the slices may overlap.
func TestCopierAgreesWithCopy(t *testing.T) {
	const n = 3*minChosen + 5
	mem := make([]byte, 2*n+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(mem)
	for w := range streaming + 1 {
		c := Copier{way: w}
		for _, apart := range slices.Repeat([]int{0, 1, minChosen + 1, n - 1, n}, 4*minGap) {
			for _, at := range [][2]int{{0, apart}, {apart, 0}} {
				got, want := bytes.Clone(mem), bytes.Clone(mem)
				c.Give(got[at[0]:], got[at[1]:][:n], 1)
				copy(want[at[0]:], want[at[1]:][:n])
				require.True(t, bytes.Equal(want, got), "way %d, to %d from %d", w, at[0], at[1])
			}
		}
	}
}

func TestCopierChangesItsWayAfterDoubtsInARow(t *testing.T) {
	var c Copier
	for _, won := range []bool{true, true, false, true, true} {
		c.judge(streaming, won)
		require.Equal(t, ordinary, c.way)
	}
	c.judge(streaming, true)
	require.Equal(t, streaming, c.way)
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
