package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
)

// TestMain lets the test binary stand in for lcirun.
func TestMain(m *testing.M) {
	if os.Getenv("BE_LCIRUN") != "" {
		main()
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

// A run is a running lcirun.
type run struct {
	*exectest.Cmd
	t      *testing.T
	stdout io.ReadCloser
	lines  *bufio.Scanner
}

func start(t *testing.T, command ...string) *run {
	r := &run{Cmd: exectest.Command(t, command...), t: t}
	r.Env, r.stdout = append(r.Env, "BE_LCIRUN=1"), r.Pipe()
	r.lines = bufio.NewScanner(r.stdout)
	require.NoError(t, r.Start())
	return r
}

func lcirun(t *testing.T, args ...string) *run {
	return start(t, append([]string{os.Args[0]}, args...)...)
}

// words returns the words of the next n lines.
func (r *run) words(n int) (words []string) {
	for range n {
		require.True(r.t, r.lines.Scan(), &r.Errs)
		words = append(words, strings.Fields(r.lines.Text())...)
	}
	return words
}

func (r *run) signal(s syscall.Signal) { require.NoError(r.t, r.Process.Signal(s)) }

// state returns a process's state as a letter. One that is gone counts as Z.
func state(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return "Z"
	}
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[0]
}

func awaitState(t *testing.T, want string, pids ...string) {
	for _, pid := range pids {
		assert.Eventually(t, func() bool { return state(pid) == want }, 20*time.Second, time.Millisecond, "process %s", pid)
	}
}

func TestUsage(t *testing.T) {
	for _, args := range []string{"", "true", "-n 2", "-n 0 true", "-n two true", "-n 1 -bind socket true"} {
		r := lcirun(t, strings.Fields(args)...)
		assert.Equal(t, 2, r.Status(), args)
		assert.Contains(t, r.Errs.String(), "usage: lcirun")
	}
}

func TestStatusAndRank(t *testing.T) {
	r := lcirun(t, "-n", "3", "sh", "-c", "[ $PMI_RANK = 1 ] || exec sleep 100; printf oops >&2; exit 9")
	assert.Equal(t, 9, r.Status())
	assert.Equal(t, "oops\nlcirun: rank 1 exited with status 9\n", r.Errs.String())
}

func TestSignalsArePassedOn(t *testing.T) {
	r := lcirun(t, "-n", "2", "sh", "-c", `
		for s in USR1 INT; do trap "echo $s" $s; done
		echo $$; while :; do sleep 0.01 & wait; done`)
	ranks := r.words(2)
	r.signal(syscall.SIGUSR1)
	assert.Equal(t, []string{"USR1", "USR1"}, r.words(2))
	r.signal(syscall.SIGINT)
	assert.Equal(t, []string{"INT", "INT"}, r.words(2))
	r.signal(syscall.SIGINT)
	assert.Equal(t, 130, r.Status())
	awaitState(t, "Z", ranks...)
}

func TestSuspendAndTerminate(t *testing.T) {
	r := lcirun(t, "-n", "2", "sh", "-c", "echo $$; exec sleep 100")
	ranks := r.words(2)
	r.signal(syscall.SIGTSTP)
	awaitState(t, "T", append(ranks, strconv.Itoa(r.Process.Pid))...)
	r.signal(syscall.SIGCONT)
	awaitState(t, "S", ranks...)
	r.signal(syscall.SIGTERM)
	assert.Equal(t, 143, r.Status())
}

func TestNoOrphans(t *testing.T) {
	// Each rank has a child and a grandchild whose parent has gone. All ignore
	// SIGTERM. The first number is the keeper's.
	const family = `trap "" TERM; trap exit USR1; trap "exit 1" USR2
		sleep 100 & a=$!; b=$($ESCAPE sleep 100 >/dev/null & echo $!); echo $PPID $$ $a $b; wait`
	for name, end := range map[string]func(r *run, keeper int) error{
		"success":        func(r *run, _ int) error { return r.Process.Signal(syscall.SIGUSR1) },
		"failure":        func(r *run, _ int) error { return r.Process.Signal(syscall.SIGUSR2) },
		"kill":           func(r *run, _ int) error { return r.Process.Kill() },
		"kill of group":  func(r *run, _ int) error { return syscall.Kill(-r.Group, syscall.SIGKILL) },
		"kill of keeper": func(_ *run, keeper int) error { return syscall.Kill(keeper, syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			if name != "kill of keeper" {
				t.Setenv("ESCAPE", "setsid")
			}
			r := lcirun(t, "-n", "2", "sh", "-c", family)
			pids := r.words(2)
			require.Len(t, pids, 8)
			keeper, err := strconv.Atoi(pids[0])
			require.NoError(t, err)
			require.NoError(t, end(r, keeper))
			awaitState(t, "Z", pids...)
			r.Status()
		})
	}
}

func TestReaderLeaves(t *testing.T) {
	r := lcirun(t, "-n", "2", "yes")
	r.words(1)
	r.stdout.Close()
	assert.Equal(t, 128+int(syscall.SIGPIPE), r.Status())
}

func TestReaderStalls(t *testing.T) {
	r := lcirun(t, "-n", "2", "yes")
	r.words(1)
	r.signal(syscall.SIGTERM)
	assert.Equal(t, 143, r.Status())
}

func TestFullDisk(t *testing.T) {
	r := start(t, "sh", "-c", `exec "$0" -n 2 echo lost >/dev/full`, os.Args[0])
	assert.NotZero(t, r.Status())
	assert.Contains(t, r.Errs.String(), "no space left")
}

func TestFewDescriptors(t *testing.T) {
	r := start(t, "sh", "-c", `ulimit -n 40; exec "$0" -n 30 sleep 100`, os.Args[0])
	assert.Equal(t, 1, r.Status())
	assert.Contains(t, r.Errs.String(), "ulimit -n")
}
