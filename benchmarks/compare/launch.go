//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A runner runs the programs.
type runner interface {
	// floor returns the nanoseconds that a cache line takes between the CPUs.
	floor(ctx context.Context) (float64, error)
	// launch runs j at sizes. Even with an error, it returns those that ended.
	launch(ctx context.Context, j job, sizes []int) ([]sample, error)
}

// processes is the runner that starts real programs.
type processes struct {
	tools   *tools
	timeout time.Duration
}

func (t *tools) runner(timeout time.Duration) runner { return processes{t, timeout} }

func (p processes) floor(ctx context.Context) (float64, error) {
	out, err := p.output(ctx, nil, []string{p.tools.floor})
	if err != nil {
		return 0, fmt.Errorf("floor: %w", err)
	}
	return strconv.ParseFloat(strings.TrimSpace(out), 64)
}

func (p processes) launch(ctx context.Context, j job, sizes []int) ([]sample, error) {
	c := contenders[j.Contender]
	m, isMPI := p.tools.mpis[c.program]
	var env, argv []string
	version, err := m.version, error(nil)
	if isMPI {
		env, argv = m.command(c, j, sizes)
	} else {
		env, argv = p.tools.lcibenchCommand(c, j, sizes)
		if version, err = digest(argv[0]); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	out, err := p.output(ctx, append(env, strings.Fields(c.env)...), argv)
	if j.Workload == "startup" && err == nil {
		return []sample{{job: j, Version: version, Ns: float64(time.Since(start))}}, nil
	}

	var samples []sample
	for line := range strings.Lines(out) {
		s := sample{job: j, Version: version}
		server, ok := s.parse(line)
		if !ok {
			continue
		}
		if server != c.server {
			return nil, fmt.Errorf("%s carried the data, not %s", server, c.server)
		}
		samples = append(samples, s)
	}
	if err == nil && len(samples) != len(sizes) {
		err = fmt.Errorf("printed %d results for %d sizes", len(samples), len(sizes))
	}
	return samples, err
}

// parse fills s from a line of lcibench or mpi_bench, if it is a result.
func (s *sample) parse(line string) (server string, ok bool) {
	var r struct {
		Size   int     `json:"size"`
		Server string  `json:"server"`
		Ns     float64 `json:"ns_per_op"`
		P99    float64 `json:"p99_ns"`
		Allocs float64 `json:"allocs_per_op"`
	}
	if json.Unmarshal([]byte(line), &r) != nil {
		if _, err := fmt.Sscanf(line, s.Workload+" %d %f", &r.Size, &r.Ns); err != nil {
			return "", false
		}
	}
	s.Size, s.Ns, s.P99, s.Allocs = r.Size, r.Ns, r.P99, r.Allocs
	return r.Server, r.Ns > 0
}

func (t *tools) lcibenchCommand(c contender, j job, sizes []int) (env, argv []string) {
	argv = []string{filepath.Join(binDir, c.program), j.Workload}
	switch j.Workload {
	case "put", "get":
		argv = append(argv[:1], "stream", "-op="+j.Workload)
	case "both":
		argv = append(argv[:1], "stream", "-both")
	}
	argv = append(argv, strings.Fields("-json "+c.args+" "+j.Flags)...)
	if j.Ranks != 2 || j.Workload == "incast" {
		argv = append(argv, fmt.Sprint("-n=", j.Ranks))
	}
	if sizes[0] != 0 && j.Workload != "atomic" {
		argv = append(argv, "-sizes="+strings.Join(decimals(sizes), ","))
	}
	if j.Touch {
		argv = append(argv, "-touch")
	}
	if j.Threads != 0 {
		argv = append(argv, fmt.Sprint("-goroutines=", j.Threads))
	}
	if lib := t.mpis[mpich].lib; c.program == lcibenchOFI && lib != "" {
		env = []string{"LD_LIBRARY_PATH=" + lib} // the same libfabric as MPICH
	}
	return env, argv
}

func (m mpi) command(c contender, j job, sizes []int) (env, argv []string) {
	// Ranks and threads that share a core must yield it, or each message would
	// wait out a time slice.
	bind, yield := "core", j.Threads > 1
	if j.Ranks > runtime.NumCPU() {
		bind, yield = "none", true
	}
	argv = []string{m.launcher, "-n", strconv.Itoa(j.Ranks), "--bind-to", bind}
	args := c.args
	if c.program == openMPI {
		env = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}
		if bind == "none" {
			args += " --oversubscribe"
		}
		if yield {
			args += " --mca mpi_yield_when_idle 1"
		}
		if strings.HasPrefix(m.version, "Open MPI 4.") {
			args = strings.Replace(args, "self,sm", "self,vader", 1)
		}
	} else if yield {
		env = []string{"MPIR_CVAR_CH4_PROGRESS_THROTTLE=1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1"}
	}
	argv = append(append(argv, strings.Fields(args)...), m.bench, j.Workload)
	if j.Workload != "startup" {
		argv = append(argv, decimals(sizes)...)
	}
	if j.Touch {
		argv = append(argv, "touch")
	}
	if j.Threads != 0 {
		argv = append(argv, fmt.Sprint("threads=", j.Threads))
	}
	return env, argv
}

func decimals(numbers []int) []string {
	var words []string
	for _, n := range numbers {
		words = append(words, strconv.Itoa(n))
	}
	return words
}

// grace is how long a launcher has to end its ranks.
const grace = 3 * time.Second

// output runs a command for at most the time-out.
func (p processes) output(ctx context.Context, env, argv []string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no end after %v", p.timeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err != nil {
		err = fmt.Errorf("%w: %s", err, firstWords(stderr.String()+stdout.String()))
	}
	return stdout.String(), err
}

// firstWords returns the start of a program's complaint, on one line.
func firstWords(text string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "--", "")), " ")
	return strings.ToValidUTF8(text[:min(len(text), 240)], "")
}
