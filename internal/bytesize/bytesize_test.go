package bytesize

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for s, want := range map[string]int64{
		"0": 0, "4096": 4096, "12 B": 12, "64K": 64 << 10, "64KiB": 64 << 10, " 64 kb\r\n": 64 << 10, "3Mi": 3 << 20,
		"1.5G": 3 << 29, ".5k": 512, "0.3K": 307, "7EiB": 7 << 60, "9223372036854775807": math.MaxInt64,
	} {
		got, err := Parse(s)
		require.NoError(t, err, s)
		require.Equal(t, want, got, s)
	}
	for s, want := range map[string]string{
		"": "not a number", "K": "not a number", "1.2.3K": "not a number", "-1": "negative",
		"1,024": "ambiguous", "1.024": "ambiguous", "010": "ambiguous", "8Mbit": "ambiguous", "8 bits": "ambiguous",
		"1e6": "unknown unit", "0x10": "unknown unit", "4 KK": "unknown unit", "1 000": "unknown unit",
		"8E": "too large", "9223372036854775808": "too large",
	} {
		_, err := Parse(s)
		require.ErrorContains(t, err, want, s)
	}
}

func TestFormat(t *testing.T) {
	for n, want := range map[int64]string{0: "0 B", 1500: "1500 B", 64 << 10: "64 KiB", 3 << 29: "1536 MiB", 1 << 62: "4 EiB", -1 << 10: "-1 KiB"} {
		require.Equal(t, want, Format(n))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(" 1.5 GiB")
	f.Fuzz(func(t *testing.T, s string) {
		n, err := Parse(s)
		if err != nil {
			return
		}
		again, err := Parse(Format(n))
		require.NoError(t, err)
		require.Equal(t, n, again)
	})
}
