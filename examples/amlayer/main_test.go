package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/amlayer/am"
	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/lci"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestTableAgreesWithReplay(t *testing.T) {
	w := workload{goroutines: 50, updates: 400, keys: 1000}
	exampletest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		l, err := am.New(t.Context(), rt)
		require.NoError(t, err)
		table := newTable(l, rt.Rank(), rt.Size())
		require.NoError(t, w.apply(table, rt.Rank()))
		require.NoError(t, l.Quiesce())

		for key, want := range w.replay(rt.Size()) {
			switch home := table.homeOf(uint64(key)); rt.Rank() {
			case home:
				require.Equal(t, want, table.home.get(uint64(key)))
			case (home + 1) % rt.Size():
				require.Equal(t, want, table.backup.get(uint64(key)))
			}
		}
		require.NoError(t, w.check(table, w.keys))
		require.NoError(t, l.Quiesce())

		require.NoError(t, table.Add(7, 1))
		require.NoError(t, l.Quiesce())
		require.ErrorContains(t, w.check(table, 10), "key 7 has")
		require.NoError(t, l.Quiesce())
	})
}

func TestProgram(t *testing.T) {
	exampletest.OnEachServer(t, func(t *testing.T) {
		out, err := exampletest.Launch(t, 2, "-goroutines=8", "-updates=500", "-keys=100")
		require.NoError(t, err)
		require.Regexp(t, `^8000 updates on 2 ranks: \S+s, \S+ million/s\n$`, out)
	})
}
