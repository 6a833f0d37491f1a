package cq_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
)

// A random graph of functions and of operations that end on other goroutines
// runs exactly the nodes that depend on no failure, each after its own.
func TestGraphOrderAndFailure(t *testing.T) {
	errNode := errors.New("node failed")
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 24).Draw(t, "nodes")
		var (
			g             cq.Graph
			mu            sync.Mutex
			nodes         = make([]*cq.Node, n)
			before        = make([][]int, n)
			ran, want     = make([]int, n), make([]int, n)
			bad           = make([]bool, n)
			early, anyBad bool
		)
		for i := range n {
			var after []*cq.Node
			skipped := false
			if i > 0 {
				before[i] = rapid.SliceOfN(rapid.IntRange(0, i-1), 0, 3).Draw(t, "after")
			}
			for _, j := range before[i] {
				after, skipped = append(after, nodes[j]), skipped || bad[j]
			}
			var result error
			if rapid.IntRange(0, 9).Draw(t, "fate") == 9 {
				result = errNode
			}
			if bad[i] = skipped || result != nil; !skipped {
				want[i] = 1
			}
			anyBad = anyBad || bad[i]
			work := func() error {
				mu.Lock()
				defer mu.Unlock()
				for _, j := range before[i] {
					early = early || ran[j] == 0
				}
				ran[i]++
				return result
			}
			if rapid.Bool().Draw(t, "function") {
				nodes[i] = g.Func(work, after...)
			} else {
				nodes[i] = g.Op(func(c cq.Completion) error {
					go func() { c.Signal(cq.Status{Err: work()}) }()
					return nil
				}, after...)
			}
		}
		for range 2 {
			clear(ran)
			require.NoError(t, g.Start(nil))
			require.Equal(t, anyBad, errors.Is(g.Wait(context.Background()), errNode))
			require.Equal(t, want, ran)
			require.False(t, early)
			for i, node := range nodes {
				require.Equal(t, bad[i], node.Status().Err != nil)
			}
		}
	})
}

func TestGraphRefusesCycle(t *testing.T) {
	var g cq.Graph
	runs := 0
	count := func() error { runs++; return nil }
	first := g.Func(count, g.Func(count))
	last := g.Func(count, first)
	require.NoError(t, g.Start(nil))
	first.After(last)
	require.ErrorIs(t, g.Start(nil), cq.ErrCycle)
	require.Equal(t, 3, runs)
}

func TestGraphWhileRunning(t *testing.T) {
	var g, other cq.Graph
	var held cq.Completion
	node := g.Op(func(c cq.Completion) error { held = c; return nil })
	require.Panics(t, func() { other.Func(func() error { return nil }, node) })
	require.NoError(t, g.Start(nil))
	require.ErrorIs(t, g.Start(nil), cq.ErrRunning)
	require.Panics(t, func() { node.After() })
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, g.Wait(ended), context.Canceled)

	held.Signal(cq.Status{Len: 7})
	require.NoError(t, g.Wait(t.Context()))
	require.Equal(t, 7, node.Status().Len)
	require.Panics(t, func() { held.Signal(cq.Status{}) })
}

func TestGraphRefusedPost(t *testing.T) {
	var g cq.Graph
	var end cq.Counter
	refused := errors.New("refused")
	g.Op(func(cq.Completion) error { return refused })
	require.NoError(t, g.Start(&end))
	require.ErrorIs(t, end.Wait(t.Context(), 1), refused)
}

// A graphDevice completes what was posted on it only when it is driven.
type graphDevice struct{ posted []cq.Completion }

func (d *graphDevice) post(c cq.Completion) error {
	await.Of(c.(await.Hooked)).Bind(d)
	d.posted = append(d.posted, c)
	return nil
}

func (d *graphDevice) Step(await.Claims) await.Outcome {
	last := len(d.posted) - 1
	c := d.posted[last]
	d.posted = d.posted[:last]
	c.Signal(cq.Status{})
	return await.Worked
}

func (*graphDevice) Claim() bool  { return true }
func (*graphDevice) Unclaim()     {}
func (*graphDevice) Parked(int32) {}
func (*graphDevice) Closed() bool { return false }

func TestNestedGraphDrivesDeviceWithoutAllocating(t *testing.T) {
	var inner, outer cq.Graph
	var dev graphDevice
	inner.Op(dev.post, inner.Op(dev.post))
	runs := 0
	outer.Func(func() error { runs++; return nil }, outer.Op(inner.Start))
	ctx := t.Context()
	require.Zero(t, testing.AllocsPerRun(10, func() {
		if err := errors.Join(outer.Start(nil), outer.Wait(ctx)); err != nil {
			t.Fatal(err)
		}
	}))
	require.Equal(t, 11, runs)
}
