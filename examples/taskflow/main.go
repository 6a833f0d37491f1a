// Taskflow factors a matrix by a distributed, tiled Cholesky, and checks the
// residual. It runs on the scheduler in package flow, and that on the
// communication engine in package engine.
//
//	lcirun -n 4 taskflow -size 2048 -tile 128
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/golci/golci/examples/taskflow/engine"
	"github.com/golci/golci/examples/taskflow/flow"
	"github.com/golci/golci/lci"
)

func main() {
	n := flag.Int("size", 1024, "the matrix's order")
	tile := flag.Int("tile", 128, "a tile's order")
	workers := flag.Int("workers", 1, "the tasks that a rank runs at a time")
	if flag.Parse(); min(*n, *tile, *workers) < 1 {
		log.Fatal("-size, -tile and -workers must be positive")
	}
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	l, took, err := factor(ctx, rt, *n, *tile, *workers)
	if err != nil {
		log.Fatal(err)
	}
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
	if rt.Rank() != 0 {
		return
	}
	r := residual(l, covariance)
	fmt.Printf("order %d on %d ranks: %v, %.2f Gflop/s, scaled residual %.2g\n",
		*n, rt.Size(), took, math.Pow(float64(*n), 3)/3e9/took.Seconds(), r)
	if !(r < 10) { // or NaN
		log.Fatal("the residual is too large")
	}
}

// covariance is a positive definite matrix with no negligible tile.
func covariance(i, j int) float64 { return 1 / math.Sqrt(1+math.Abs(float64(i-j))) }

// factor returns, on rank 0, the Cholesky factor of covariance.
func factor(ctx context.Context, rt *lci.Runtime, n, tile, workers int) (*mat.TriDense, time.Duration, error) {
	e, err := engine.New(ctx, rt)
	if err != nil {
		return nil, 0, err
	}
	defer e.Close()
	g := flow.New(e)
	a := newTiled(g, rt.Size(), n, tile, covariance)
	if err := e.Sync(ctx); err != nil {
		return nil, 0, err
	}
	start := time.Now()
	a.addCholesky()
	if err := g.Run(ctx, workers); err != nil {
		return nil, 0, err
	}
	took := time.Since(start)
	l, err := a.lower(ctx, rt)
	return l, took, err
}
