package main

import (
	"sync"

	"github.com/golci/golci/examples/amlayer/am"
)

// A table is a distributed map of counters. Each key has a home rank, which
// passes updates on to a backup on the next.
type table struct {
	ranks        int
	home, backup shard
	add          am.Method[update, none]
	get          am.Method[uint64, uint64]
}

type (
	update struct{ Key, Delta uint64 }
	none   struct{}
)

func newTable(l *am.Layer, rank, ranks int) *table {
	t := &table{ranks: ranks}
	t.home.counts, t.backup.counts = map[uint64]uint64{}, map[uint64]uint64{}
	backUp := am.Define(l, func(_ int, u update) (none, error) {
		t.backup.add(u)
		return none{}, nil
	})
	t.add = am.Define(l, func(_ int, u update) (none, error) {
		t.home.add(u)
		return none{}, backUp.Send((rank+1)%ranks, u)
	})
	t.get = am.Define(l, func(_ int, key uint64) (uint64, error) { return t.home.get(key), nil })
	return t
}

func (t *table) homeOf(key uint64) int { return int(key * 0x9e3779b97f4a7c15 >> 32 % uint64(t.ranks)) }

// Add adds delta to the count of key, by the end of the layer's next Quiesce.
func (t *table) Add(key, delta uint64) error { return t.add.Send(t.homeOf(key), update{key, delta}) }

// Get returns the count of key.
func (t *table) Get(key uint64) (uint64, error) { return t.get.Call(t.homeOf(key), key) }

// A shard is one rank's part of a table.
type shard struct {
	mu     sync.Mutex
	counts map[uint64]uint64
}

func (s *shard) add(u update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[u.Key] += u.Delta
}

func (s *shard) get(key uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[key]
}
