// Lcirun starts the ranks of a job on this host.
//
// Usage:
//
//	lcirun -n N [-bind core] [-keep-going] [-label] PROGRAM [ARGS...]
//
// It serves the PMI-1 wire protocol, so it also runs programs built with
// MPICH. Rank 0 reads its standard input, and lines of output stay whole.
// Signals are passed on, and a second interrupt ends ranks that ignore the
// first. When a rank fails, lcirun ends the others, names that rank and exits
// with its status. No process of the job outlives lcirun, even if it is killed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/golci/golci/internal/launch"
)

func main() {
	job := launch.Job{ForwardSignals: true, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	flag.IntVar(&job.Ranks, "n", 0, "start `N` ranks")
	flag.BoolVar(&job.KeepGoing, "keep-going", false, "let the other ranks run when one fails")
	flag.BoolVar(&job.Label, "label", false, "start each line of output with its rank")
	flag.Func("bind", "bind each rank to a `core`, or to none (the default)", func(to string) error {
		if job.Bind = to == "core"; !job.Bind && to != "none" {
			return errors.New("must be core or none")
		}
		return nil
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: lcirun -n N [-bind core] [-keep-going] [-label] PROGRAM [ARGS...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if job.Command = flag.Args(); job.Ranks < 1 || len(job.Command) == 0 {
		fmt.Fprintln(os.Stderr, "lcirun: give -n a number of ranks, at least 1, and name a program")
		flag.Usage()
		os.Exit(2)
	}
	if err := launch.Run(context.Background(), job); err != nil {
		fmt.Fprintln(os.Stderr, "lcirun:", err)
		os.Exit(launch.Status(err))
	}
}
