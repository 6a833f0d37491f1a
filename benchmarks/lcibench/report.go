package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/golci/golci/internal/bytesize"
)

// A result is the outcome of one trial.
type result struct {
	Workload string `json:"workload"`
	Size     int    `json:"size"`
	// Server is the one that carried the data, or several joined by "+".
	Server     string `json:"server"`
	Ranks      int    `json:"ranks"`
	Goroutines int    `json:"goroutines,omitempty"`
	// Flags lists those that changed the work, as name=value.
	Flags []string `json:"flags,omitempty"`
	measurement
}

// variant returns the flags for [result.Flags].
func (o *options) variant() []string {
	skip := strings.Fields("sizes goroutines n time seed json benchstat progress cpuprofile")
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(o.given)) {
		if !slices.Contains(skip, name) {
			flags = append(flags, name+"="+o.given[name])
		}
	}
	return flags
}

// A reporter prints results and progress. That of any rank but 0 is silent.
type reporter struct {
	o           *options
	out, status io.Writer
	printed     int
	// nextProgress keeps short runs from showing any.
	nextProgress time.Time
}

func newReporter(o *options, rank int) *reporter {
	r := &reporter{o: o, out: io.Discard, nextProgress: time.Now().Add(time.Second)}
	if rank == 0 {
		r.out = os.Stdout
		if o.progress {
			r.status = os.Stderr
		}
	}
	return r
}

func (r *reporter) print(res result) error {
	first := r.printed == 0
	r.printed++
	var text string
	switch {
	case r.o.json:
		return json.NewEncoder(r.out).Encode(res)
	case r.o.benchstat:
		text = benchstatLines(res, first)
	default:
		text = tableRow(res, first, len(r.o.goroutines) > 1 || res.Goroutines > 1)
	}
	_, err := io.WriteString(r.out, text)
	return err
}

func tableRow(res result, first, showGoroutines bool) string {
	var b strings.Builder
	row := func(size, goroutines string, rest ...any) {
		fmt.Fprintf(&b, "%10s", size)
		if showGoroutines {
			fmt.Fprintf(&b, " %10s", goroutines)
		}
		fmt.Fprintf(&b, " %12s %10s %12s %12s %10s\n", rest...)
	}
	if first {
		title := append([]string{res.Workload, fmt.Sprint(res.Ranks, " ranks"), "over " + res.Server}, res.Flags...)
		fmt.Fprintln(&b, strings.Join(title, ", "))
		row("size", "goroutines", "ns/op", "MB/s", "p50 ns", "p99 ns", "allocs/op")
	}
	tenths := func(x float64) string { return fmt.Sprintf("%.1f", x) }
	row(bytesize.Format(int64(res.Size)), fmt.Sprint(res.Goroutines), tenths(res.NsPerOp),
		tenths(megabytesPerSecond(res.Size, res.NsPerOp)), tenths(res.P50), tenths(res.P99), fmt.Sprintf("%.2f", res.AllocsPerOp))
	return b.String()
}

func benchstatLines(res result, first bool) string {
	var b strings.Builder
	if first {
		fmt.Fprintf(&b, "goos: %s\ngoarch: %s\n", runtime.GOOS, runtime.GOARCH)
	}
	name := append([]string{"Benchmark" + strings.ToUpper(res.Workload[:1]) + res.Workload[1:]}, res.Flags...)
	name = append(name, "server="+res.Server, fmt.Sprint("ranks=", res.Ranks))
	if res.Goroutines > 1 {
		name = append(name, fmt.Sprint("goroutines=", res.Goroutines))
	}
	for _, ns := range res.Samples {
		fmt.Fprintf(&b, "%s/size=%d\t%d\t%.2f ns/op\t%.2f MB/s\t%.2f allocs/op\n",
			strings.Join(name, "/"), res.Size, res.Ops, ns, megabytesPerSecond(res.Size, ns), res.AllocsPerOp)
	}
	return b.String()
}

func megabytesPerSecond(size int, ns float64) float64 { return float64(size) / ns * 1e3 }

// overwritable ends a line so that the next one replaces it. Launchers pass on
// whole lines only, so a carriage return would not do.
const overwritable = "\x1b[K\x1b[A\n"

// showProgress says that the current trial has taken done of its samples.
func (r *reporter) showProgress(done, of int) {
	if r.status == nil || time.Now().Before(r.nextProgress) {
		return
	}
	r.nextProgress = time.Now().Add(250 * time.Millisecond)
	trials := len(r.o.sizes) * len(r.o.goroutines)
	fmt.Fprintf(r.status, "measuring %d of %d, %d%%%s", r.printed+1, trials, 100*(r.printed*of+done)/(trials*of), overwritable)
}

func (r *reporter) clearProgress() {
	if r.status != nil {
		fmt.Fprint(r.status, overwritable)
	}
}
