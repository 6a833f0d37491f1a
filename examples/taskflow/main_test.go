package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/lci"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestFactorAgreesWithGonum(t *testing.T) {
	exampletest.Run(t, 4, func(t testing.TB, rt *lci.Runtime) {
		for _, c := range []struct{ n, tile int }{{1, 1}, {5, 8}, {50, 4}, {300, 96}} {
			got, _, err := factor(t.Context(), rt, c.n, c.tile, 2)
			require.NoError(t, err)
			if rt.Rank() != 0 {
				continue
			}
			a := mat.NewSymDense(c.n, nil)
			for i := range c.n * c.n {
				a.SetSym(i/c.n, i%c.n, covariance(i/c.n, i%c.n))
			}
			var serial mat.Cholesky
			var want mat.TriDense
			require.True(t, serial.Factorize(a))
			serial.LTo(&want)
			require.True(t, mat.EqualApprox(&want, got, 1e-12), "%+v", c)
			require.Less(t, residual(got, covariance), 1.0)

			got.SetTri(c.n-1, 0, got.At(c.n-1, 0)+1e-8)
			require.Greater(t, residual(got, covariance), 10.0, "the residual misses an error")
		}
	})
}

func TestProgram(t *testing.T) {
	exampletest.OnEachServer(t, func(t *testing.T) {
		out, err := exampletest.Launch(t, 3, "-size=200", "-tile=32")
		require.NoError(t, err)
		require.Regexp(t, `^order 200 on 3 ranks: \S+s, \S+ Gflop/s, scaled residual 0\.\d+\n$`, out)
	})
}
