package bootstrap_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/internal/launch"
)

const ranks = 3

// A starter runs a command as the ranks of a job, with more variables, and
// returns its output and its exit status.
type starter func(t *testing.T, env []string, command ...string) (string, int)

func startOwn(t *testing.T, env []string, command ...string) (string, int) {
	var out bytes.Buffer
	err := launch.Run(exectest.Context(t), launch.Job{Ranks: ranks, Command: command, Env: env, Stdout: &out, Stderr: &out})
	return fmt.Sprintln(&out, err), launch.Status(err)
}

func (start starter) play(t *testing.T, scenario string) (string, int) {
	self, err := os.Executable()
	require.NoError(t, err)
	return start(t, []string{scenarioVar + "=" + scenario, "BOOTSTRAP_FLAG=" + filepath.Join(t.TempDir(), "flag")}, self)
}

// passes checks that every rank gets through each scenario by the named method.
func (start starter) passes(t *testing.T, method string, scenarios ...string) {
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			out, status := start.play(t, scenario)
			require.Zero(t, status, out)
			for rank := range ranks {
				assert.Equal(t, 1, strings.Count(out, fmt.Sprintf("%d of %d by %s\n", rank, ranks, method)), out)
			}
		})
	}
}

// anyFailure stands for a status that is the launcher's own choice.
const anyFailure = -1

// fails checks the end of a scenario that must not pass.
func (start starter) fails(t *testing.T, scenario string, status int, message string) {
	t.Run(scenario, func(t *testing.T) {
		out, got := start.play(t, scenario)
		assert.NotZero(t, got, out)
		if status != anyFailure {
			assert.Equal(t, status, got, out)
		}
		assert.Contains(t, out, message)
		assert.NotContains(t, out, "survived")
	})
}

func TestOwnLauncher(t *testing.T) {
	start := starter(startOwn)
	start.passes(t, "PMI-1", "exchange", "several", "overlap", "again", "straggle")
	start.fails(t, "abort", 42, "rank 1 aborted the job with status 42: out of cheese")
	start.fails(t, "late", 1, "ranks 1, 2 did not arrive: context deadline exceeded\nthis process gave up")
	start.fails(t, "leave", 1, "rank 1 ended without arriving")
}

func TestRootWinsOverLauncher(t *testing.T) {
	start := starter(func(t *testing.T, env []string, command ...string) (string, int) {
		// The ranks outlive one another, so the abort must come from the root.
		var out bytes.Buffer
		err := launch.Run(exectest.Context(t), launch.Job{
			Ranks: ranks, Command: command, Stdout: &out, Stderr: &out, KeepGoing: true,
			Env: append(env, "LCI_ROOT="+socketPath(t), "LCI_SECRET="+secret),
		})
		return fmt.Sprintln(&out, err), launch.Status(err)
	})
	start.passes(t, "root address", "exchange", "several", "overlap", "again")
	start.fails(t, "leave", 1, "rank 1 ended without arriving")
	out, _ := start.play(t, "abort")
	assert.Equal(t, ranks, strings.Count(out, "exited with status 42"), out)
	assert.Contains(t, out, "rank 1 aborted the job with status 42: out of cheese")
}
