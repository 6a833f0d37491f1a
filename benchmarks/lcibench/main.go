// Lcibench measures the library through its public API.
//
// Usage:
//
//	lcibench WORKLOAD [flags]
//
// It runs under any launcher, and without one starts its own ranks. Its
// workloads do the same work as those of ../peers/mpi_bench.c. Run it with -h
// for the workloads and flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/golci/golci/internal/launch"
)

func main() {
	o, err := parseOptions(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		usage(os.Stdout)
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "lcibench: %v\nRun lcibench -h for the workloads and flags.\n", err)
		os.Exit(2)
	}
	if launch.Launched() {
		err = runRank(context.Background(), o)
	} else {
		err = startRanks(context.Background(), o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lcibench:", err)
		os.Exit(launch.Status(err))
	}
}

// startRanks runs this program again as each rank of a job.
func startRanks(ctx context.Context, o *options) error {
	ranks := o.ranks
	if ranks == 0 {
		ranks = o.workload.ranks + o.idle
	}
	job := launch.Self(ranks)
	job.Bind = !o.unbound && ranks-o.idle <= runtime.NumCPU()
	if o.progress { // the ranks write to a pipe, and cannot tell
		job.Command = slices.Insert(job.Command, 2, "-progress")
	}
	return launch.Run(ctx, job)
}
