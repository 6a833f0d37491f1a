//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A report relates the samples of some rows.
type report struct {
	rows []row
	// times holds the samples of each point's latest version.
	times map[distance]map[point][]sample
	// failures holds the points whose latest sample is one.
	failures map[point]string
	versions []string
}

func newReport(rows []row, samples []sample, limit float64) *report {
	r := &report{rows: rows, failures: map[point]string{}}
	r.times = map[distance]map[point][]sample{near: {}, far: {}, changed: {}}
	latest := map[point]sample{}
	for _, s := range samples {
		latest[s.point()] = s
	}
	wanted := map[point]bool{}
	for _, row := range rows {
		for _, j := range append(row.peers(), row.ours()) {
			wanted[point{j, row.size}] = true
		}
	}
	for _, s := range samples {
		switch p := s.point(); {
		case !wanted[p]:
		case latest[p].Failure != "":
			r.failures[p] = latest[p].Failure
		case s.Failure == "" && s.Version == latest[p].Version:
			times := r.times[s.distance(limit)]
			times[p] = append(times[p], s)
			if program := contenders[s.Contender].program; program == openMPI || program == mpich {
				r.versions = append(r.versions, s.Version)
			}
		}
	}
	slices.Sort(r.versions)
	r.versions = slices.Compact(r.versions)
	return r
}

func (r *report) ns(d distance, p point) float64 {
	return median(r.times[d][p], func(s sample) float64 { return s.Ns })
}

func (r *report) floor(d distance) float64 {
	all := slices.Concat(slices.Collect(maps.Values(r.times[d]))...)
	return median(all, func(s sample) float64 { return s.After })
}

// A verdict is one row at one distance. Times that are missing are 0.
type verdict struct {
	ours, fastest float64
	peer          point
	// partial says that a peer was measured, but not at this distance, so that
	// the ratio may flatter.
	partial bool
	target  float64
}

func (r *report) verdict(row row, d distance) verdict {
	v := verdict{ours: r.ns(d, point{row.ours(), row.size}), target: row.target}
	if d == near {
		v.target = min(v.target, 1)
	}
	for _, j := range row.peers() {
		p := point{j, row.size}
		ns := r.ns(d, p)
		if ns > 0 && (v.fastest == 0 || ns < v.fastest) {
			v.fastest, v.peer = ns, p
		}
		if ns == 0 && r.ns(near, p)+r.ns(far, p)+r.ns(changed, p) > 0 {
			v.partial = true
		}
	}
	return v
}

// ratio is rounded down, so that no miss prints as its target.
func (v verdict) ratio() float64 {
	if v.ours == 0 {
		return 0
	}
	return math.Floor(v.fastest/v.ours*100+1e-9) / 100
}

func (v verdict) outcome() string {
	switch {
	case v.ratio() == 0 || v.target == 0:
		return ""
	case v.ratio() < v.target:
		return "SHORT"
	case v.partial:
		return "unsure"
	}
	return "met"
}

var columns = []string{"row", "ours, ns", "fastest peer", "its ns", "ratio", "target", "", "our p99", "allocs", "samples"}

// lines returns the cells of each row that has samples at d, and how many had
// each outcome.
func (r *report) lines(d distance) (lines [][]string, outcomes map[string]int) {
	outcomes = map[string]int{}
	for _, row := range r.rows {
		v, ours := r.verdict(row, d), r.times[d][point{row.ours(), row.size}]
		if v.ours == 0 && v.fastest == 0 {
			continue
		}
		peer := v.peer.Contender
		if peer != "" && v.peer.Threads != row.Threads {
			peer += fmt.Sprintf(" (%d threads)", v.peer.Threads)
		}
		outcomes[v.outcome()]++
		lines = append(lines, []string{
			row.name(), nanoseconds(v.ours), peer, nanoseconds(v.fastest),
			decimal(v.ratio(), 2), decimal(v.target, -1), v.outcome(),
			nanoseconds(median(ours, func(s sample) float64 { return s.P99 })),
			fmt.Sprintf("%.2f", median(ours, func(s sample) float64 { return s.Allocs })),
			fmt.Sprintf("%d, %d", len(ours), len(r.times[d][v.peer])),
		})
	}
	return lines, outcomes
}

func decimal(x float64, digits int) string {
	if x == 0 {
		return "-"
	}
	return strconv.FormatFloat(x, 'f', digits, 64)
}

func nanoseconds(ns float64) string {
	if ns < 100 {
		return decimal(ns, 1)
	}
	s := decimal(ns, 0)
	for at := len(s) - 3; at > 0; at -= 3 {
		s = s[:at] + "," + s[at:]
	}
	return s
}

func (r *report) write(w io.Writer, markdown bool) error {
	var b bytes.Buffer
	for _, d := range []distance{far, near} {
		lines, outcomes := r.lines(d)
		if len(lines) == 0 {
			continue
		}
		fmt.Fprintf(&b, "CPUs %s (floor %.0f ns): %d targets met, %d short, %d unsure.\n\n",
			d, r.floor(d), outcomes["met"], outcomes["SHORT"], outcomes["unsure"])
		if markdown {
			markdownTable(&b, lines)
		} else {
			plainTable(&b, lines)
		}
		b.WriteString("\n")
	}
	for _, note := range r.notes() {
		fmt.Fprintf(&b, "- %s\n", note)
	}
	_, err := w.Write(b.Bytes())
	return err
}

func (r *report) notes() []string {
	notes := []string{"A ratio is the fastest peer's median time over ours. Samples counts ours, then that peer's."}
	if len(r.versions) > 0 {
		notes = append(notes, "Peers: "+strings.Join(r.versions, ", ")+".")
	}
	dropped := 0
	for _, samples := range r.times[changed] {
		dropped += len(samples)
	}
	if dropped > 0 {
		notes = append(notes, fmt.Sprintf("Samples dropped because the distance changed: %d.", dropped))
	}
	var missing []string
	for _, row := range r.rows {
		if r.verdict(row, near).ratio() == 0 && r.verdict(row, far).ratio() == 0 {
			missing = append(missing, row.name())
		}
		for _, j := range append(row.peers(), row.ours()) {
			if why, ok := r.failures[point{j, row.size}]; ok {
				notes = append(notes, fmt.Sprintf("%s failed at %s: %s", j.Contender, row.name(), why))
			}
		}
	}
	if len(missing) > 0 {
		notes = append(notes, "No ratio at either distance: "+strings.Join(missing, ", ")+".")
	}
	return notes
}

func plainTable(b *bytes.Buffer, lines [][]string) {
	width := 0
	for _, cells := range lines {
		width = max(width, len(cells[0]))
	}
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, cells := range append([][]string{columns}, lines...) {
		fmt.Fprintf(w, "%-*s\t%s\t\n", width, cells[0], strings.Join(cells[1:], "\t"))
	}
	_ = w.Flush() // b cannot fail
}

func markdownTable(b *bytes.Buffer, lines [][]string) {
	fmt.Fprintf(b, "| %s |\n|---|--:|---|--:|--:|--:|---|--:|--:|--:|\n", strings.Join(columns, " | "))
	for _, cells := range lines {
		fmt.Fprintf(b, "| `%s` | %s |\n", cells[0], strings.Join(cells[1:], " | "))
	}
}

func (r *report) writeMarkdown(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(r.write(f, true), f.Close())
}
