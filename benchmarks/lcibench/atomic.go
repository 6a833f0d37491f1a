package main

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/golci/golci/lci"
)

// fetchAdd has rank 0 add to a word of rank 1, which takes no part.
func fetchAdd(b *bench, size int) (trial, error) {
	word, err := b.alloc(size)
	if err != nil {
		return trial{}, err
	}
	next := mix(b.seed) >> 1
	binary.NativeEndian.PutUint64(word.bytes, next)
	target, err := b.expose(word)
	if err != nil || b.rank == 1 {
		return trial{}, err
	}

	old := make([]uint64, windowLen(size))
	team, w := b.dev.Team, b.waiter(b.dev, len(old))
	return oneLane(len(old), func() error {
		posted := 0
		for i := range old {
			result, err := team.FetchAdd(target.handle, target.start, 1, &old[i], w.c, w.try...)
			if result == lci.Retry {
				result, err = team.FetchAdd(target.handle, target.start, 1, &old[i], w.c, w.queued...)
			}
			if err != nil {
				return err
			}
			if result == lci.Posted {
				posted++
			}
		}
		if err := w.wait(posted); err != nil || !b.verify {
			return err
		}
		slices.Sort(old) // they take effect in any order
		for _, value := range old {
			if value != next {
				return fmt.Errorf("mismatch: fetched %d, not %d", value, next)
			}
			next++
		}
		return nil
	}), nil
}
