//go:build integration

package shm_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
)

var (
	bugDefinition = regexp.MustCompile(`(?m)^#define BUG_(\w+) (\d+)$`)
	violation     = regexp.MustCompile(`pan:1: (assertion violated|invalid end state).*`)
	statesStored  = regexp.MustCompile(`\d+ states, stored`)
)

// TestModels has spin search every state of each model in testdata, and then
// find each bug that the model can be given. It needs spin and a C compiler.
func TestModels(t *testing.T) {
	for _, name := range []string{"ring", "baton", "sleep", "job"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
			run := func(t *testing.T, bug string, command ...string) string {
				cmd := exectest.Command(t, command...)
				cmd.Dir, cmd.Env = dir, append(cmd.Env, "BUG="+bug)
				return cmd.Must()
			}
			run(t, "", "spin", "-a", name+".pml")
			run(t, "", "cc", "-w", "-DSAFETY", "-o", "pan", "pan.c")
			search := []string{filepath.Join(dir, "pan"), "-n", "-m100000", "-w20"}

			output := run(t, "0", search...)
			require.Contains(t, output, "errors: 0\n")
			require.NotRegexp(t, "too small|not completed|out of memory", output)
			t.Log(statesStored.FindString(output))

			source, err := os.ReadFile(filepath.Join(dir, name+".pml"))
			require.NoError(t, err)
			bugs := bugDefinition.FindAllStringSubmatch(string(source), -1)
			require.NotEmpty(t, bugs)
			for _, bug := range bugs {
				t.Run(bug[1], func(t *testing.T) {
					output := run(t, bug[2], search...)
					require.Regexp(t, violation, output)
					require.NotContains(t, output, "invalid array index", "the model is at fault")
					t.Log(violation.FindString(output))
				})
			}
		})
	}
}
