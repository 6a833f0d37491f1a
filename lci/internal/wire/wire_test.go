package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever parses encodes to the same bytes.
func FuzzBodies(f *testing.F) {
	handle := NewHandle(1, Writable, 2, 3, 4)
	f.Add((&Offer{Kind: Put, Flags: HasHandle | HasBulk | HasNotify, ID: 1, Size: 9, Handle: handle, Bulk: Bulk{5, 6, []byte("key")}, Extra: []byte("note")}).Append(nil))
	f.Add(append((&Offer{Kind: PutMD, Flags: HasInline, Size: 2}).Append(nil), 1, 2))
	f.Add(Pull{1, 2, 3, true}.Append(nil))
	f.Add(Greeting{MinWindow, -1}.Append(nil))
	f.Add(Update{CompareAndSwap, 1, 2}.Append(nil))
	f.Add(AppendSizes(nil, [][]byte{make([]byte, 60), make([]byte, 40)}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var o Offer
		if o.Parse(b) == nil {
			require.Equal(t, b, append(o.Append(nil), o.Inline...))
			require.GreaterOrEqual(t, o.Size, 0)
		}
		if p, err := ParsePull(b); err == nil {
			require.Equal(t, b, p.Append(nil))
		}
		if g, err := ParseGreeting(b); err == nil {
			require.Equal(t, b, g.Append(nil))
		}
		if u, err := ParseUpdate(b); err == nil {
			require.Equal(t, b, u.Append(nil))
		}
		if sizes, err := ParseSizes(b, 100); err == nil {
			var parts [][]byte
			for _, size := range sizes {
				parts = append(parts, make([]byte, size))
			}
			require.Equal(t, b, AppendSizes(nil, parts))
		}
	})
}

// An access that passes Check lies within the region, whatever the handle holds.
func FuzzHandle(f *testing.F) {
	handle := NewHandle(0, Writable, 1, 100, 2)
	f.Add(handle[:], uint64(90), 10, true)
	f.Add(handle[:], ^uint64(0), 2, false)
	f.Fuzz(func(t *testing.T, b []byte, offset uint64, n int, write bool) {
		var h Handle
		copy(h[:], b)
		if h.Check(offset, n, write) == OK {
			require.True(t, n >= 0 && int(offset) >= 0 && n <= h.Len()-int(offset))
			require.True(t, h.Is(Writable) || !write)
		}
	})
}

func TestLargestOfferFitsItsBound(t *testing.T) {
	o := Offer{Kind: Put, Flags: HasHandle | HasBulk, Bulk: Bulk{Chunk: 1, Key: make([]byte, 96)}, Extra: make([]byte, MaxExtra)}
	require.LessOrEqual(t, len(o.Append(nil)), MaxOfferHeader)
}
