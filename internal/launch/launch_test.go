package launch

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shell runs a script as job's ranks, with $DIR a directory that they share.
func shell(t *testing.T, job Job, script string) (stdout string, err error) {
	var out bytes.Buffer
	job.Command, job.Stdout = []string{"sh", "-c", script}, &out
	job.Env = append(job.Env, "DIR="+t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = Run(ctx, job)
	require.NoError(t, ctx.Err())
	return out.String(), err
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func TestRanksGetTheirPlace(t *testing.T) {
	t.Setenv("PMIX_RANK", "9")
	t.Setenv("PMI_RANK", "9")
	input := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(input, []byte("typed"), 0o600))
	stdin, err := os.Open(input)
	require.NoError(t, err)
	defer stdin.Close()
	out, err := shell(t, Job{Ranks: 2, Label: true, Stdin: stdin, Env: []string{"EXTRA=x"}},
		"echo $PMI_RANK/$PMI_SIZE $EXTRA $PMIX_RANK \xff $(cat)")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"[0] 0/2 x \xff typed", "[1] 1/2 x \xff"}, lines(out))
}

func TestFirstFailureEndsTheJob(t *testing.T) {
	for script, want := range map[string]Failure{
		"exit 7":     {Rank: 2, Status: 7},
		"kill -9 $$": {Rank: 2, Status: 137, Signal: syscall.SIGKILL},
		"echo cmd=abort exitcode=5 message=a+b >&3; sleep 100": {Rank: 2, Status: 5, Aborted: true, Reason: "a b"},
		"echo cmd=abort exitcode=256 >&3; sleep 100":           {Rank: 2, Status: 1, Aborted: true},
	} {
		_, err := shell(t, Job{Ranks: 4}, "[ $PMI_RANK = 2 ] || exec sleep 100; "+script)
		assert.Equal(t, &Error{[]Failure{want}}, err)
		assert.Equal(t, want.Status, Status(err))
		assert.ErrorContains(t, err, "rank 2")
	}
}

func TestStubbornRankIsKilled(t *testing.T) {
	_, err := shell(t, Job{Ranks: 2}, `
		[ $PMI_RANK = 0 ] && { trap "" TERM; touch $DIR/ready; sleep 100; }
		until [ -e $DIR/ready ]; do sleep 0.01; done; exit 3`)
	assert.Equal(t, 3, Status(err))
}

func TestKeepGoing(t *testing.T) {
	// A barrier's failure tells rank 0 that rank 1 has been reaped.
	out, err := shell(t, Job{Ranks: 2, KeepGoing: true}, `
		[ $PMI_RANK = 1 ] && exit 4
		echo cmd=barrier_in >&3; read reply <&3; echo $reply; exit 5`)
	assert.Equal(t, "cmd=barrier_failed rc=-1 msg=rank+1+ended+without+arriving\n", out)
	assert.Equal(t, &Error{[]Failure{{Rank: 1, Status: 4}, {Rank: 0, Status: 5}}}, err)
}

func TestContextEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := Run(ctx, Job{Ranks: 2, Command: []string{"sleep", "100"}})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "ranks 0, 1 still running")
}

func TestCannotStart(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/data", nil, 0o600))
	require.NoError(t, os.WriteFile(dir+"/junk", []byte("junk"), 0o700))
	for program, status := range map[string]int{"no-such-program": 127, dir + "/none": 127, dir + "/data": 126, dir + "/junk": 1} {
		err := Run(t.Context(), Job{Ranks: 2, Command: []string{program}})
		assert.ErrorContains(t, err, program)
		assert.Equal(t, status, Status(err), program)
	}
	assert.ErrorContains(t, Run(t.Context(), Job{Command: []string{"true"}}), "at least 1 rank")
	assert.ErrorContains(t, Run(t.Context(), Job{Ranks: 1}), "needs a program")
}

func TestLinesStayWhole(t *testing.T) {
	const size, count, width = 4, 20, 100_000 // wider than a pipe
	out, err := shell(t, Job{Ranks: size}, fmt.Sprintf(`
		for i in $(seq %d); do printf %%%ds | tr ' ' $PMI_RANK; echo; done; printf end`, count, width))
	require.NoError(t, err)
	seen := map[string]int{}
	for _, line := range lines(out) {
		seen[fmt.Sprintf("%.1s %d %d", line, strings.Count(line, line[:1]), len(line))]++
	}
	want := map[string]int{"e 1 3": size}
	for rank := range size {
		want[fmt.Sprint(rank, width, width)] = count
	}
	assert.Equal(t, want, seen)
}

// A widest remembers its longest write.
type widest struct {
	bytes.Buffer
	most int
}

func (w *widest) Write(p []byte) (int, error) {
	w.most = max(w.most, len(p))
	return w.Buffer.Write(p)
}

func TestEndlessLineTakesBoundedMemory(t *testing.T) {
	text := "short\n" + strings.Repeat("x", 3*maxLine+5) + "\nlast"
	var w widest
	(&stream{to: &sink{w: &w}}).copy(strings.NewReader(text))
	assert.True(t, text == w.String(), "the text changed")
	assert.Equal(t, maxLine, w.most)
}
