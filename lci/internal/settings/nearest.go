package settings

import "strings"

// Nearest returns the known name that is most like name, whatever their case,
// and whether it is so near that name is probably a slip.
func Nearest(name string, known []string) (nearest string, near bool) {
	least := -1
	for _, k := range known {
		if d := distance(strings.ToLower(name), strings.ToLower(k)); least < 0 || d < least {
			nearest, least = k, d
		}
	}
	allowed := 1
	if len(strings.TrimPrefix(nearest, Prefix)) > 5 {
		allowed = 2
	}
	return nearest, least >= 0 && least <= allowed
}

// distance counts the insertions, deletions, changes and swaps of neighbouring
// bytes that turn a into b.
func distance(a, b string) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(last[j], last[j+1], row[j]) + 1
			switch {
			case a[i] == b[j]:
				row[j+1] = last[j]
			case i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j]:
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}
