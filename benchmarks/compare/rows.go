//go:build linux

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/golci/golci/internal/bytesize"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// maxThreads is the most that a peer runs. Rows with more goroutines are
	// held against this many threads.
	maxThreads = 64
)

// A task is the work that all contenders of a row do, at any size.
type task struct {
	// Workload is as mpi_bench names it.
	Workload string `json:"workload"`
	Ranks    int    `json:"ranks"`
	Threads  int    `json:"threads,omitempty"`
	Touch    bool   `json:"touch,omitempty"`
}

// A job is one contender at a task. One launch can run it at several sizes.
type job struct {
	Contender string `json:"contender"`
	task
	// Flags are further ones for lcibench.
	Flags string `json:"flags,omitempty"`
}

// A row is one comparison. Its target is the least ratio, far, of the fastest
// peer's time to ours; 0 sets none.
type row struct {
	section *section
	task
	flags  string
	size   int
	target float64
}

func (r row) ours() job { return job{r.section.ours, r.task, r.flags} }

func (r row) peers() []job {
	t := r.task
	t.Threads = min(t.Threads, maxThreads)
	var jobs []job
	for _, name := range r.section.peers {
		jobs = append(jobs, job{Contender: name, task: t})
	}
	return jobs
}

// name returns one such as "shm/stream/op=putb/exclusive/64".
func (r row) name() string {
	parts := append([]string{r.section.name, r.Workload}, strings.Fields(strings.ReplaceAll(" "+r.flags, " -", " "))...)
	if r.Touch {
		parts = append(parts, "touch")
	}
	if r.Ranks != 2 {
		parts = append(parts, fmt.Sprint("n=", r.Ranks))
	}
	if r.Threads != 0 {
		parts = append(parts, fmt.Sprint("g=", r.Threads))
	}
	if r.size != 0 {
		parts = append(parts, strings.NewReplacer(" ", "", "iB", "", "B", "").Replace(bytesize.Format(int64(r.size))))
	}
	return strings.Join(parts, "/")
}

// targets maps sizes to ratios.
type targets map[int]float64

// atLeast returns the same target for each size.
func atLeast(ratio float64, sizes ...int) targets {
	t := targets{}
	for _, size := range sizes {
		t[size] = ratio
	}
	return t
}

type table []row

// add adds a row for each size, unless the table has it. It keeps the rows of
// one job together, in order of size.
func (t *table) add(s *section, k task, flags string, goals targets) {
	for size, target := range goals {
		r := row{s, k, flags, size, target}
		kin := func(o row) bool { return o.section == s && o.task == k && o.flags == flags }
		at := slices.IndexFunc(*t, kin)
		if at < 0 {
			at = len(*t)
		}
		for at < len(*t) && kin((*t)[at]) && (*t)[at].size < size {
			at++
		}
		if at == len(*t) || !kin((*t)[at]) || (*t)[at].size != size {
			*t = slices.Insert(*t, at, r)
		}
	}
}

func pairOf(workload string) task { return task{Workload: workload, Ranks: 2} }

func (k task) touched() task     { k.Touch = true; return k }
func (k task) on(ranks int) task { k.Ranks = ranks; return k }
func (k task) by(n int) task     { k.Threads = n; return k }

var pingpong, stream = pairOf("pingpong"), pairOf("stream")

func (t *table) addTargets() {
	large := []int{32 * kib, 256 * kib, 4 * mib}
	t.add(shm, pingpong, "", targets{8: 1.1, 64: 1.3, 512: 1.5, 4 * kib: 1.2, 32 * kib: 1.5, 256 * kib: 1.5, 4 * mib: 2})
	t.add(shm, pingpong, "-mem=shared", atLeast(4, large...))
	t.add(shm, pingpong.touched(), "-mem=shared", atLeast(1.5, large...))
	t.add(shm, stream, "", targets{512: 1.2, 4 * kib: 1.3, 32 * kib: 2, 256 * kib: 1.5, 4 * mib: 1.5})
	for _, op := range []string{"", "-op=putb", "-op=putmd"} {
		t.add(shm, stream, op, targets{8: 2, 64: 1.5})
		t.add(shm, stream, strings.TrimSpace(op+" -exclusive"), targets{8: 3, 64: 2})
	}
	t.add(shm, pairOf("match"), "", targets{8: 2})
	for _, access := range []string{"put", "get", "atomic"} {
		t.add(shm, pairOf(access), "-mem=shared", targets{8: 1.5})
	}
	t.add(shm, pairOf("barrier"), "", targets{0: 1.1})
	t.add(shm, pairOf("allreduce"), "", targets{8: 1.1, 4 * kib: 1.3, mib: 2})
	t.add(shm, pairOf("alltoall"), "", atLeast(1, 8, 4*kib, mib))
	t.add(shm, pairOf("barrier").on(16), "", targets{0: 2})
	t.add(shm, pairOf("allreduce").on(16), "", targets{8: 2})
	t.add(shm, pairOf("startup"), "", targets{0: 10})
	t.add(shm, pairOf("startup").on(64), "", targets{0: 4})

	many := pairOf("goroutines")
	t.add(shm, many.by(1), "", targets{8: 1})
	for _, n := range []int{8, 64, 1000, 10000} {
		t.add(shm, many.by(n), "", targets{8: 5})
	}
	for _, n := range []int{8, 64} {
		t.add(shm, many.by(n), "-device-each", targets{8: 5})
		t.add(shm, many.by(n), "-gc", targets{8: 0})
	}
	t.add(shm, pairOf("incast").by(8), "", targets{8: 5})
	t.add(shm, pairOf("incast").on(4), "", targets{8: 1})

	t.add(tcp, pingpong, "", targets{8: 1.1, 256 * kib: 1.2, 4 * mib: 1.2})
	t.add(tcp, stream, "", targets{8: 10, 4 * kib: 3, 256 * kib: 1.2, 4 * mib: 1.2})
	t.add(ofi, pingpong, "", targets{8: 1})
	t.add(ofi, stream, "", targets{8: 10})
	t.add(conn, pingpong, "", atLeast(0, 8, 256*kib))
	t.add(conn, stream, "", atLeast(0, 8, 4*kib, 256*kib))
}

// addWide adds what lies between and beside the targets, where no row should
// be below 1.
func (t *table) addWide() {
	sweep := []int{8, 64, 512, 4 * kib, 32 * kib, 256 * kib, 4 * mib}
	odd := []int{1, 100, 1000, kib + 1, 3000, 4*kib + 1, 10000, 32*kib + 1, 64 * kib, 64*kib + 1, 150000, mib + 1}
	for _, k := range []task{pingpong, stream} {
		t.add(shm, k, "", atLeast(1, odd...))
		t.add(shm, k.touched(), "", atLeast(1, sweep...))
		t.add(shm, k, "-offset=3", atLeast(1, 512, 32*kib, 4*mib))
		t.add(shm, k, "-unbound", atLeast(1, 8, 32*kib))
		t.add(shm, k, "-typed", atLeast(1, 8))
		t.add(shm, k, "-idle=14", atLeast(1, 8))
		t.add(shm, k, "-op=putb", atLeast(1, 8, 4*kib, 32*kib))
		t.add(shm, k, "-op=putmd", atLeast(1, 8, 4*kib, 256*kib))
		for _, c := range []string{"counter", "queue", "sync", "handler", "channel"} {
			t.add(shm, k, "-completion="+c, atLeast(1, 8))
		}
		t.add(tcp, k, "", atLeast(1, sweep...))
		t.add(tcp, k.touched(), "", atLeast(1, 4*kib, 256*kib))
		t.add(ofi, k, "", atLeast(1, 4*kib, 256*kib))
	}
	t.add(shm, stream, "-post=batch", atLeast(1, 8, 512))
	t.add(shm, stream, "-post=blocking", atLeast(1, 8, 512))
	for _, access := range []string{"put", "get"} {
		t.add(shm, pairOf(access), "-mem=shared", atLeast(1, 4*kib, 256*kib))
		t.add(shm, pairOf(access).touched(), "-mem=shared", atLeast(1, 4*kib, 256*kib))
	}
	t.add(shm, pairOf("both"), "", atLeast(1, 8, 4*kib, 256*kib))
	t.add(shm, pairOf("both").touched(), "", atLeast(1, 256*kib))
	for _, name := range []string{"reduce", "reducescatter", "allgather", "gather", "scatter", "broadcast"} {
		t.add(shm, pairOf(name), "", atLeast(1, 8, 4*kib, mib))
	}
	for _, k := range []task{pairOf("allreduce"), pairOf("alltoall")} {
		t.add(shm, k, "", atLeast(1, 104, 1000, 10000, 64*kib, 150000))
		t.add(shm, k.touched(), "", atLeast(1, 4*kib, mib))
	}
}

func selectRows(pattern string, wide bool) ([]row, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	var t table
	t.addTargets()
	if wide {
		t.addWide()
	}
	t = slices.DeleteFunc(t, func(r row) bool { return !re.MatchString(r.name()) })
	if len(t) == 0 {
		return nil, fmt.Errorf("no row matches %q; -list names them, and -wide adds more", pattern)
	}
	return t, nil
}
