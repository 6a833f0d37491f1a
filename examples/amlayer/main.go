// Amlayer makes random updates to a distributed hash table from many
// goroutines, waits for them to settle, and checks a sample of the counts. It
// runs on the active messages of package am.
//
//	lcirun -n 4 amlayer -goroutines 64 -updates 10000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/golci/golci/examples/amlayer/am"
	"github.com/golci/golci/lci"
)

// A workload is the updates that the goroutines of each rank make.
type workload struct{ goroutines, updates, keys int }

func main() {
	var w workload
	flag.IntVar(&w.goroutines, "goroutines", 32, "the goroutines on each rank")
	flag.IntVar(&w.updates, "updates", 10000, "the updates that each goroutine makes")
	flag.IntVar(&w.keys, "keys", 100000, "the number of different keys")
	if flag.Parse(); min(w.goroutines, w.updates, w.keys) < 1 {
		log.Fatal("-goroutines, -updates and -keys must be positive")
	}
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := run(ctx, rt, w); err != nil {
		log.Fatal(err)
	}
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, rt *lci.Runtime, w workload) error {
	l, err := am.New(ctx, rt)
	if err != nil {
		return err
	}
	defer l.Close()
	t := newTable(l, rt.Rank(), rt.Size())

	start := time.Now()
	if err := w.apply(t, rt.Rank()); err != nil {
		return err
	}
	if err := l.Quiesce(); err != nil {
		return err
	}
	took := time.Since(start)

	if err := w.check(t, min(w.keys, 1000)); err != nil {
		return err
	}
	if err := l.Quiesce(); err != nil { // other ranks are still checking
		return err
	}
	if total := rt.Size() * w.goroutines * w.updates; rt.Rank() == 0 {
		fmt.Printf("%d updates on %d ranks: %v, %.2f million/s\n", total, rt.Size(), took, float64(total)/1e6/took.Seconds())
	}
	return nil
}

// stream yields the keys and deltas of one goroutine.
func (w workload) stream(rank, goroutine int) iter.Seq2[uint64, uint64] {
	return func(yield func(key, delta uint64) bool) {
		random := rand.New(rand.NewPCG(uint64(rank), uint64(goroutine)))
		for range w.updates {
			if !yield(random.Uint64N(uint64(w.keys)), random.Uint64()) {
				return
			}
		}
	}
}

func (w workload) apply(t *table, rank int) error {
	return w.parallel(func(g int) error {
		for key, delta := range w.stream(rank, g) {
			if err := t.Add(key, delta); err != nil {
				return err
			}
		}
		return nil
	})
}

// replay returns the counts that all ranks' updates add up to.
func (w workload) replay(ranks int) []uint64 {
	counts := make([]uint64, w.keys)
	for i := range ranks * w.goroutines {
		for key, delta := range w.stream(i%ranks, i/ranks) {
			counts[key] += delta
		}
	}
	return counts
}

// check compares the first n keys of t with a replay.
func (w workload) check(t *table, n int) error {
	want := w.replay(t.ranks)
	return w.parallel(func(g int) error {
		for key := g; key < n; key += w.goroutines {
			got, err := t.Get(uint64(key))
			if err != nil {
				return err
			}
			if got != want[key] {
				return fmt.Errorf("key %d has %d, not %d", key, got, want[key])
			}
		}
		return nil
	})
}

func (w workload) parallel(fn func(goroutine int) error) error {
	errs := make([]error, w.goroutines)
	var wg sync.WaitGroup
	for g := range errs {
		wg.Go(func() { errs[g] = fn(g) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
