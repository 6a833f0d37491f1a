// Package bytesize parses and prints numbers of bytes.
package bytesize

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// prefixes are those of the successive powers of 1,024.
const prefixes = "KMGTPE"

// Parse returns the number of bytes in a size such as "4096", "64K", "64KiB",
// " 64 kb" or "1.5G". Case and surrounding space do not matter, and every unit
// is a power of 1,024. Sizes that people read in different ways, such as
// "1,024", "010" and "8Mbit", are errors.
func Parse(s string) (int64, error) {
	s = strings.TrimSpace(s)
	fail := func(why string) (int64, error) { return 0, fmt.Errorf("size %q %s", s, why) }
	unit := strings.TrimLeft(s, "0123456789.,")
	number := s[:len(s)-len(unit)]
	unit = strings.ToUpper(strings.TrimSpace(unit))
	whole, fraction, _ := strings.Cut(number, ".")
	shift, known := unitShift(unit)
	n, isNumber := new(big.Rat).SetString(number)
	switch {
	case strings.HasPrefix(s, "-"):
		return fail("is negative")
	case strings.Contains(number, ","):
		return fail("is ambiguous: a comma may group digits or start a fraction; leave it out or use a point")
	case !isNumber:
		return fail("is not a number with an optional unit, such as 4096, 64K or 1.5GiB")
	case len(whole) > 1 && whole[0] == '0':
		return fail("is ambiguous: a leading zero may mean octal; leave it out")
	case strings.HasSuffix(strings.TrimSuffix(unit, "S"), "BIT"):
		return fail("is ambiguous: sizes are in bytes, not bits")
	case !known:
		return fail("has an unknown unit: use B, K, M, G or T, or KiB, MiB and so on")
	case shift == 0 && fraction != "":
		return fail("is ambiguous: a point may group digits or start a fraction; leave it out or add a unit")
	}
	n.Mul(n, big.NewRat(1<<shift, 1))
	bytes := new(big.Int).Quo(n.Num(), n.Denom())
	if !bytes.IsInt64() {
		return fail("is too large")
	}
	return bytes.Int64(), nil
}

// unitShift returns the binary logarithm of an upper-case unit.
func unitShift(unit string) (shift int, ok bool) {
	if unit == "" || unit == "B" {
		return 0, true
	}
	power := strings.IndexByte(prefixes, unit[0]) + 1
	switch unit[1:] {
	case "", "B", "I", "IB":
		return 10 * power, power > 0
	}
	return 0, false
}

// Format prints n exactly, in the largest unit that divides it: "64 KiB" or
// "1500 B". [Parse] reads the result back.
func Format(n int64) string {
	unit := "B"
	for i := 0; n != 0 && n%1024 == 0; i++ {
		n /= 1024
		unit = prefixes[i:i+1] + "iB"
	}
	return strconv.FormatInt(n, 10) + " " + unit
}
