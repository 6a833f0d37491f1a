package match

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type item struct{ entry Entry[item] }

func newItem(k Key) *item {
	it := new(item)
	it.entry.Key, it.entry.Item = k, it
	return it
}

func drawKey(t *rapid.T, least int) Key {
	return Key{
		Tag:   uint64(rapid.IntRange(least, 20).Draw(t, "tag")),
		Space: uint32(rapid.IntRange(0, 1).Draw(t, "space")),
		Rank:  int32(rapid.IntRange(least, 2).Draw(t, "rank")),
	}
}

// Both sides agree with a search of a list from its oldest end.
func TestAgreesWithLinearSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var receives Receives[item]
		messages := Messages[item]{Entry: func(it *item) *Entry[item] { return &it.entry }}
		var posted, arrived []*item
		take := func(list *[]*item, pick func(*item) bool) *item {
			i := slices.IndexFunc(*list, pick)
			if i < 0 {
				return nil
			}
			it := (*list)[i]
			*list = slices.Delete(*list, i, i+1)
			return it
		}
		for range 200 {
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0, 1:
				k := drawKey(t, -1)
				want := take(&arrived, func(m *item) bool { return k.Matches(m.entry.Key) })
				require.Same(t, want, messages.First(k))
				if want != nil {
					messages.Remove(&want.entry)
				} else {
					posted = append(posted, newItem(k))
					if n := &posted[len(posted)-1].entry.Node; k.shape() == 0 && receives.NoWildcards() {
						receives.Exact.Push(n)
					} else {
						receives.Push(n)
					}
				}
			case 2, 3:
				k := drawKey(t, 0)
				want := take(&posted, func(r *item) bool { return r.entry.Key.Matches(k) })
				require.Same(t, want, receives.Take(k))
				if want == nil {
					arrived = append(arrived, newItem(k))
					messages.Push(&arrived[len(arrived)-1].entry)
				}
			case 4:
				if len(posted) > 0 {
					victim := rapid.SampledFrom(posted).Draw(t, "cancelled")
					receives.Remove(&take(&posted, func(r *item) bool { return r == victim }).entry.Node)
				}
			}
		}
		require.Len(t, receives.All(), len(posted))
		require.Len(t, messages.All(), len(arrived))
	})
}

// The cost of a look-up is at most a run of used cells, whatever the depth.
func TestProbesStayShort(t *testing.T) {
	for name, key := range map[string]func(i int) Key{
		"tags":         func(i int) Key { return Key{Tag: uint64(i)} },
		"shifted tags": func(i int) Key { return Key{Tag: uint64(i) << 40} },
		"ranks":        func(i int) Key { return Key{Rank: int32(i)} },
		"both":         func(i int) Key { return Key{Tag: uint64(i / 256), Rank: int32(i % 256)} },
		"one key":      func(int) Key { return Key{} },
	} {
		var table Table[item]
		for i := range 1 << 16 {
			table.Push(&newItem(key(i)).entry.Node)
		}
		longest, run := 0, 0
		for _, c := range table.cells {
			if run++; c.origin == 0 {
				run = 0
			}
			longest = max(longest, run)
		}
		require.LessOrEqual(t, longest, 32, name)
	}
}
