package frames

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/golci/golci/server"
)

func TestLayout(t *testing.T) {
	require.Equal(t, []byte{2, 0, 0, 0, 1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0, 6, 'h', 'i'},
		Append(nil, 0x04030201, 6<<56|5, []byte("hi")))
	want := Control{Kind: 9, Head: 1, Tag: 2}
	b := AppendControl(nil, want)
	require.Equal(t, []byte{0, 0, 0, 9, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0}, b)
	got, ok := ParseControl(b)
	require.True(t, ok)
	require.Equal(t, want, got)
}

func TestStreamCutAnywhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want, got []server.Frame
		var stream, held []byte
		for range rapid.IntRange(0, 20).Draw(t, "frames") {
			f := server.Frame{Peer: 3, Head: rapid.Uint32().Draw(t, "head"), Tag: rapid.Uint64().Draw(t, "tag"),
				Body: rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(t, "body")}
			want, stream = append(want, f), Append(stream, f.Head, f.Tag, f.Body)
		}
		for len(stream) > 0 {
			n := rapid.IntRange(1, len(stream)).Draw(t, "cut")
			var err error
			got, held, err = Parse(got, 3, append(held, stream[:n]...), 40)
			require.NoError(t, err)
			stream = stream[n:]
		}
		require.Empty(t, held)
		require.Equal(t, want, got)
	})
}

func TestBadPackets(t *testing.T) {
	good := Append(nil, 1, 2, []byte("four"))
	for name, c := range map[string]struct {
		tail []byte
		want error
	}{
		"short header": {good[:HeaderSize-1], ErrMalformed},
		"short body":   {good[:len(good)-1], ErrMalformed},
		"control":      {AppendControl(nil, Control{Kind: 1}), ErrMalformed},
		"too long":     {Append(nil, 1, 2, []byte("fives"))[:HeaderSize], ErrTooLong},
	} {
		got, err := ParsePacket(make([]server.Frame, 1), 0, append(bytes.Clone(good), c.tail...), 4)
		require.ErrorIs(t, err, c.want, name)
		require.Len(t, got, 1, name)
	}
}

func TestInPlace(t *testing.T) {
	buf, dst, body := make([]byte, 0, 2*(HeaderSize+8)), make([]server.Frame, 0, 2), make([]byte, 8)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		packet := buf
		for Fits(packet, len(body)) {
			packet = Append(packet, 1, 2, body)
		}
		dst, _ = ParsePacket(dst[:0], 0, packet, 8)
	}))
	require.Len(t, dst, 2)
}

// FuzzParse checks that what Parse returns encodes to exactly its input.
func FuzzParse(f *testing.F) {
	f.Add(Append(Append(nil, 1, 2, []byte("abc")), 3, 4, nil), 100)
	f.Add(AppendControl(Append(nil, 1, 2, nil), Control{Kind: 255}), 0)
	f.Fuzz(func(t *testing.T, src []byte, maxBody int) {
		parsed, rest, err := Parse(nil, 0, src, maxBody)
		var again []byte
		for _, f := range parsed {
			require.LessOrEqual(t, len(f.Body), maxBody)
			require.Equal(t, len(f.Body), cap(f.Body))
			again = Append(again, f.Head, f.Tag, f.Body)
		}
		require.True(t, bytes.Equal(src, append(again, rest...)))
		_, packetErr := ParsePacket(nil, 0, src, maxBody)
		require.Equal(t, err == nil && len(rest) == 0, packetErr == nil)
	})
}
