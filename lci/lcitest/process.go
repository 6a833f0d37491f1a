package lcitest

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/golci/golci/internal/launch"
	"github.com/golci/golci/lci"
)

// callVar tells a copy of the test binary which call to Run it is a rank of.
const callVar = "LCITEST_CALL"

// These are read before a test can change them.
var (
	ownCall     = os.Getenv(callVar)
	ownTempDir  = os.TempDir()
	startDir, _ = os.Getwd()
)

var calls struct {
	sync.Mutex
	count map[testing.TB]int
}

// nameCall returns a name for this call that is the same in every copy.
func nameCall(t testing.TB) string {
	calls.Lock()
	defer calls.Unlock()
	if calls.count == nil {
		calls.count = map[testing.TB]int{}
	}
	calls.count[t]++
	t.Cleanup(func() {
		calls.Lock()
		defer calls.Unlock()
		delete(calls.count, t)
	})
	return fmt.Sprint(calls.count[t], ":", t.Name())
}

// outcomeFile is where a rank records how far it got: its exit status cannot
// tell a death from a failure, nor a pass from a test that was never run.
func outcomeFile(dir string, rank int) string {
	return filepath.Join(dir, "outcome"+strconv.Itoa(rank))
}

func (j *job) runProcesses(size int) outcome {
	t := j.t
	t.Helper()
	if _, ok := t.(*testing.T); !ok {
		t.Fatal("lcitest: the mode Processes needs a *testing.T")
	}
	call := nameCall(t)
	if ownCall == call {
		return j.runOwnRank()
	} else if ownCall != "" {
		return passed
	}

	dir := shortTempDir(t)
	var output bytes.Buffer
	ranks := launch.Job{
		Ranks: size, Command: append(launch.Self(size).Command[:1], flagsFor(t)...), Dir: startDir,
		Env: []string{
			callVar + "=" + call, "TMPDIR=" + dir, "GOTMPDIR=" + dir,
			"GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE"),
		},
		KeepGoing: len(j.options.Dying) > 0, Label: true, Stdout: &output, Stderr: &output,
	}
	// The ranks time out first, since they can say where they were.
	ctx, cancel := context.WithTimeout(t.Context(), j.options.Timeout+10*grace)
	defer cancel()
	err := launch.Run(ctx, ranks)
	if text := withoutFraming(output.String()); text != "" {
		t.Log("the ranks wrote:\n" + text)
	}
	end, err := j.judge(dir, size, err)
	if err != nil {
		t.Error("lcitest:", err)
		return failed
	}
	return end
}

// judge compares the ranks' outcomes and exits with what was expected of them.
func (j *job) judge(dir string, size int, err error) (end outcome, _ error) {
	exits, _ := errors.AsType[*launch.Error](err)
	unexpected := func(f launch.Failure) bool { return !slices.Contains(j.options.Dying, f.Rank) }
	if err != nil && (exits == nil || errors.Is(err, context.DeadlineExceeded) || slices.ContainsFunc(exits.Failures, unexpected)) {
		return failed, err
	}
	var problems []error
	for rank := range size {
		got := unstarted
		if b, _ := os.ReadFile(outcomeFile(dir, rank)); len(b) > 0 {
			got = outcome(b[len(b)-1])
		}
		switch dying := slices.Contains(j.options.Dying, rank); {
		case got == failed:
			return failed, fmt.Errorf("rank %d failed", rank)
		case got == unstarted:
			problems = append(problems, fmt.Errorf("rank %d did not start: it must come to the same call to Run, and open its runtime", rank))
		case got == started && !dying:
			problems = append(problems, fmt.Errorf("rank %d ended before its function returned", rank))
		case got == passed && dying:
			problems = append(problems, fmt.Errorf("rank %d was to die, but its function returned", rank))
		}
		end = max(end, got)
	}
	return end, errors.Join(problems...)
}

// runOwnRank is the part of a copy. What follows the call is not for it to run.
func (j *job) runOwnRank() outcome {
	j.t.Helper()
	number, _ := strconv.Atoi(os.Getenv("PMI_RANK"))
	file, err := os.Create(outcomeFile(ownTempDir, number))
	if err != nil {
		j.t.Fatal("lcitest:", err)
	}
	defer file.Close()
	record := func(o outcome) { _, _ = file.Write([]byte{byte(o)}) } // a loss fails the test
	body := j.body
	j.body = func(t testing.TB, rt *lci.Runtime) {
		record(started)
		body(t, rt)
	}
	j.broken = func(rt *lci.Runtime) {
		record(failed)
		rt.Abort(1, "its test failed")
	}
	j.add(number)
	end := j.run()
	record(end)
	return max(end, skipped)
}

// flagsFor returns the flags with which a copy runs t and nothing else.
func flagsFor(t testing.TB) []string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	// Without -v, what a rank has logged would die with it.
	flags := []string{"-test.run=" + strings.Join(levels, "/"), "-test.v"}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.short" || f.Name == "test.gocoverdir" {
			flags = append(flags, "-"+f.Name+"="+f.Value.String())
		}
	})
	return flags
}

// withoutFraming drops the lines that package testing writes around a test.
func withoutFraming(output string) string {
	framing := regexp.MustCompile(`(?m)^\[\d+\] +(=== [A-Z]+ .*|--- (PASS|SKIP): .*|PASS|coverage: .*)\n`)
	return framing.ReplaceAllString(output, "")
}
