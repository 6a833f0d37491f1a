//go:build integration

package bootstrap_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
)

// with returns a starter for a real launcher, whose command line takes -n.
func with(launcher string) starter {
	return func(t *testing.T, env []string, command ...string) (string, int) {
		return execute(t, env, slices.Concat(strings.Fields(launcher), []string{"-n", strconv.Itoa(ranks)}, command)...)
	}
}

func execute(t *testing.T, env []string, command ...string) (string, int) {
	cmd := exectest.Command(t, command...)
	cmd.Env = append(cmd.Env, env...)
	status := cmd.Status()
	return cmd.Wrote(), status
}

const noReturn = "keep one open until the last is opened"

func TestHydra(t *testing.T) {
	for name, launcher := range map[string]string{
		"descriptor": "mpiexec.hydra -launcher fork -iface lo",
		"port":       "mpiexec.hydra -launcher fork -iface lo -pmi-port",
	} {
		t.Run(name, func(t *testing.T) {
			start := with(launcher)
			start.passes(t, "PMI-1", "exchange", "several", "overlap")
			start.fails(t, "again", anyFailure, noReturn)
			start.fails(t, "abort", 42, "")
			start.fails(t, "late", anyFailure, "not every rank arrived")
		})
	}
}

const mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo"

func TestOpenMPI(t *testing.T) {
	start := with(mpirun)
	start.passes(t, "PMIx", "exchange", "several", "overlap", "again", "straggle")
	start.fails(t, "abort", 42, "")
	start.fails(t, "late", 1, "not every rank arrived")
}

// Each host is a daemon with its own name, in a network that has only loopback.
func TestOpenMPIOnTwoHosts(t *testing.T) {
	agent := filepath.Join(t.TempDir(), "rsh")
	require.NoError(t, os.WriteFile(agent, []byte(`#!/bin/sh
export TMPDIR="$0-$1" host=$1
shift
mkdir -p "$TMPDIR"
exec unshare --uts sh -c "hostname $host; $*"
`), 0o700))
	start := starter(func(t *testing.T, env []string, command ...string) (string, int) {
		return execute(t, env, slices.Concat(
			[]string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "-"}, strings.Fields(mpirun),
			[]string{"--mca", "plm_rsh_agent", agent, "--host", "one:2,two:1", "-n", strconv.Itoa(ranks)}, command)...)
	})
	start.passes(t, "PMIx", "straggle")
}

// TestSlurm runs itself again beside a private Slurm.
func TestSlurm(t *testing.T) {
	if os.Getenv("BOOTSTRAP_SLURM") == "" {
		out, status := execute(t, []string{"BOOTSTRAP_SLURM=1"}, "../../testbeds/slurm-local", os.Args[0], "-test.run=^TestSlurm$", "-test.v", "-test.timeout=2m")
		t.Log(out)
		require.Zero(t, status)
		assert.Contains(t, out, "--- PASS: TestSlurm/pmix/exchange")
		return
	}
	const srun = "srun --overcommit --kill-on-bad-exit "
	t.Run("pmi2", func(t *testing.T) {
		start := with(srun + "--mpi=pmi2")
		start.passes(t, "PMI-1", "exchange", "several", "overlap")
		start.fails(t, "again", anyFailure, noReturn)
		start.fails(t, "abort", anyFailure, "")
	})
	t.Run("pmix", func(t *testing.T) {
		start := with(srun + "--mpi=pmix")
		start.passes(t, "PMIx", "exchange", "several", "overlap", "again", "straggle")
		start.fails(t, "abort", anyFailure, "")
	})
	t.Run("library", func(t *testing.T) {
		start := with("env PMI_LIBRARY=libpmi.so.0 " + srun + "--mpi=none")
		start.passes(t, "PMI library", "exchange", "several", "again", "straggle")
		start.fails(t, "abort", anyFailure, "")
	})
	t.Run("allocation", func(t *testing.T) {
		for _, library := range []string{"", "libpmi.so.0"} {
			out, status := with("env PMI_LIBRARY="+library+" salloc --overcommit").play(t, "exchange")
			assert.Zero(t, status, out)
			assert.Contains(t, out, "0 of 1 by none")
		}
	})
	t.Run("none", func(t *testing.T) {
		with("srun --overcommit --mpi=none").fails(t, "exchange", 1, "give srun --mpi=pmi2")
	})
}
