package main

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
	lapack "gonum.org/v1/gonum/lapack/gonum"
	"gonum.org/v1/gonum/mat"

	"github.com/golci/golci/examples/taskflow/flow"
	"github.com/golci/golci/lci"
)

// A tiled is the lower half of a symmetric matrix, in square tiles that are
// dealt to a grid of ranks. The last row and column of tiles may be smaller.
type tiled struct {
	graph   *flow.Graph
	n, tile int
	blocks  [][]*flow.Block
}

func newTiled(g *flow.Graph, ranks, n, tile int, element func(i, j int) float64) *tiled {
	rows := int(math.Sqrt(float64(ranks)))
	for ranks%rows != 0 {
		rows--
	}
	cols := ranks / rows
	a := &tiled{g, n, tile, make([][]*flow.Block, (n+tile-1)/tile)}
	for i := range a.blocks {
		for j := range i + 1 {
			a.blocks[i] = append(a.blocks[i], g.Block(i%rows*cols+j%cols, a.width(i)*a.width(j)))
		}
	}
	a.each(func(i, j int, v *float64) { *v = element(i, j) })
	return a
}

func (a *tiled) width(i int) int { return min(a.tile, a.n-i*a.tile) }

// each visits the elements of this rank's tiles.
func (a *tiled) each(visit func(i, j int, v *float64)) {
	for i, row := range a.blocks {
		for j, b := range row {
			data, w := a.graph.Data(b), a.width(j)
			for k := range data {
				visit(i*a.tile+k/w, j*a.tile+k%w, &data[k])
			}
		}
	}
}

// addCholesky adds the tasks that overwrite a with L, where a = L·Lᵀ.
func (a *tiled) addCholesky() {
	var impl gonum.Implementation
	g, t := a.graph, a.blocks
	for k := range t {
		wk := a.width(k)
		g.Task(func(out []float64, _ [][]float64) error {
			if !(lapack.Implementation{}).Dpotrf(blas.Lower, wk, out, wk) {
				return errors.New("the matrix is not positive definite")
			}
			return nil
		}, t[k][k])
		for i := k + 1; i < len(t); i++ {
			wi := a.width(i)
			g.Task(func(out []float64, in [][]float64) error {
				impl.Dtrsm(blas.Right, blas.Lower, blas.Trans, blas.NonUnit, wi, wk, 1, in[0], wk, out, wk)
				return nil
			}, t[i][k], t[k][k])
			g.Task(func(out []float64, in [][]float64) error {
				impl.Dsyrk(blas.Lower, blas.NoTrans, wi, wk, -1, in[0], wk, 1, out, wi)
				return nil
			}, t[i][i], t[i][k])
			for j := k + 1; j < i; j++ {
				wj := a.width(j)
				g.Task(func(out []float64, in [][]float64) error {
					impl.Dgemm(blas.NoTrans, blas.Trans, wi, wj, wk, -1, in[0], wk, in[1], wk, 1, out, wj)
					return nil
				}, t[i][j], t[i][k], t[j][k])
			}
		}
	}
}

// lower is a collective that assembles the lower triangle on rank 0.
func (a *tiled) lower(ctx context.Context, rt *lci.Runtime) (*mat.TriDense, error) {
	all := make([]float64, a.n*a.n)
	a.each(func(i, j int, v *float64) { all[i*a.n+j] = *v })
	err := rt.Do(ctx, lci.Reduce(all, all, lci.Sum[float64](), 0))
	return mat.NewTriDense(a.n, mat.Lower, all), err
}

// residual returns ‖A − L·Lᵀ‖ / (‖A‖·n·ε), which is of order 1 at most if
// rounding is the only error.
func residual(l *mat.TriDense, element func(i, j int) float64) float64 {
	var product mat.SymDense
	product.SymOuterK(1, l)
	n := product.SymmetricDim()
	var diff, norm float64
	for i := range n {
		for j := range n {
			diff = math.Hypot(diff, element(i, j)-product.At(i, j))
			norm = math.Hypot(norm, element(i, j))
		}
	}
	return diff / (norm * float64(n) * 0x1p-52)
}
