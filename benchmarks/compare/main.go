//go:build linux

// Compare runs lcibench in turn with UCX, Open MPI and MPICH, and prints how
// their times relate.
//
// Usage, from the root of the module:
//
//	go run ./benchmarks/compare [flags]
//
// It finds the peers through OPENMPI_PREFIX and MPICH_PREFIX, or else uses the
// mpicc in PATH. ../README.md describes the method, and -h the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	rows                            string
	wide, list, report, reuse       bool
	build, isolate                  bool
	passes, enough                  int
	near                            float64
	timeout                         time.Duration
	results, markdown, plots, image string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("compare: ")
	var o options
	flag.StringVar(&o.rows, "rows", "", "only the rows whose names match this `regexp`")
	flag.BoolVar(&o.wide, "wide", false, "add odd sizes, -touch and the other interfaces")
	flag.BoolVar(&o.list, "list", false, "print the names of the rows, and run nothing")
	flag.IntVar(&o.passes, "passes", 3, "run each contender `N` times; 0 only builds")
	flag.IntVar(&o.enough, "enough", 0, "skip a contender that has `N` samples at the present distance")
	flag.BoolVar(&o.reuse, "reuse", false, "skip a peer that the results file has at the present distance")
	flag.BoolVar(&o.report, "report", false, "report from the whole results file, and run nothing")
	flag.StringVar(&o.results, "results", "bin/compare/results.jsonl", "append the samples to this `file`")
	flag.StringVar(&o.markdown, "markdown", "", "also write the tables to this `file`")
	flag.StringVar(&o.plots, "plots", "", "draw latency and bandwidth in this `directory`")
	flag.StringVar(&o.image, "image", "svg", "the format of the plots: `svg|png`")
	flag.Float64Var(&o.near, "near", 120, "the floor, in `ns`, below which the two CPUs are near")
	flag.DurationVar(&o.timeout, "timeout", 15*time.Second, "give a contender up after this long in one launch")
	flag.BoolVar(&o.build, "build", true, "build the programs first")
	flag.BoolVar(&o.isolate, "netns", true, "run in a network namespace that holds only loopback")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // only isolate's is bare, and its child has said why
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose rows with -rows", flag.Arg(0))
	case o.passes < 0 || o.enough < 0 || o.timeout <= 0:
		return errors.New("-passes, -enough and -timeout must be positive")
	case o.image != "svg" && o.image != "png":
		return fmt.Errorf("-image must be svg or png, not %q", o.image)
	}
	rows, err := selectRows(o.rows, o.wide)
	if err != nil {
		return err
	}
	if o.list {
		for _, r := range rows {
			fmt.Println(r.name())
		}
		return nil
	}
	earlier, err := loadSamples(o.results)
	if o.report {
		if err != nil {
			return err
		}
		return publish(o, rows, earlier)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}

	tools, err := findTools(ctx)
	if err == nil && o.build {
		err = tools.build(ctx, rows)
	}
	if err != nil || o.passes == 0 {
		return err
	}
	if o.isolate {
		return isolate(ctx, "-build=false", "-netns=false")
	}
	if err := raiseLoopback(); err != nil {
		return err
	}
	return compare(ctx, o, tools, rows, earlier)
}

// compare measures the rows, and publishes what it has even if that fails.
func compare(ctx context.Context, o options, tools *tools, rows []row, earlier []sample) error {
	file, err := appendTo(o.results)
	if err != nil {
		return err
	}
	s := &session{runner: tools.runner(o.timeout), near: o.near, results: file, enough: o.enough}
	if o.reuse {
		s.reuse(earlier)
	}
	err = s.run(ctx, plan(rows, tools.has), o.passes)
	return errors.Join(err, file.Close(), publish(o, rows, s.samples), s.ourFailures())
}

func publish(o options, rows []row, samples []sample) error {
	r := newReport(rows, samples, o.near)
	err := r.write(os.Stdout, false)
	if err == nil && o.markdown != "" {
		err = r.writeMarkdown(o.markdown)
	}
	if err == nil && o.plots != "" {
		err = r.drawPlots(o.plots, o.image)
	}
	return err
}
