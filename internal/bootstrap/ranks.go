package bootstrap

import (
	"fmt"
	"strconv"
	"strings"
)

// NameRanks describes, briefly, the ranks below size for which in is true:
// "rank 3" or "ranks 1, 3". It returns "" if there is none.
func NameRanks(size int, in func(rank int) bool) string {
	const most = 16
	var names []string
	count := 0
	for rank := range size {
		if in(rank) {
			if count++; count <= most {
				names = append(names, strconv.Itoa(rank))
			}
		}
	}
	switch {
	case count == 0:
		return ""
	case count == 1:
		return "rank " + names[0]
	case count <= most:
		return "ranks " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("ranks %s and %d more", strings.Join(names, ", "), count-most)
}

// NameLost says why a fence cannot end, or returns "" if it still can. A rank that
// ended after arriving is named too, since it may be why the others ended.
func NameLost(size int, ended, absent func(rank int) bool) string {
	lost := NameRanks(size, func(rank int) bool { return ended(rank) && absent(rank) })
	if lost == "" {
		return ""
	}
	lost += " ended without arriving"
	if also := NameRanks(size, func(rank int) bool { return ended(rank) && !absent(rank) }); also != "" {
		lost += ", and " + also + " after arriving"
	}
	return lost
}
