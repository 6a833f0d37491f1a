//go:build integration

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/golci/golci/internal/exectest"
)

// TestBenchmarkUnderEachLauncher runs one binary under lcirun and in its stead.
func TestBenchmarkUnderEachLauncher(t *testing.T) {
	bin := t.TempDir()
	exectest.Command(t, "go", "build", "-o", bin, ".", "../../benchmarks/lcibench").Must()
	t.Setenv("PATH", bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	t.Setenv("BENCH", "lcibench pingpong -verify -json -sizes 8,1M -time 20ms")
	t.Setenv("SOCKET", filepath.Join(bin, "root"))

	const (
		hydra = "mpiexec.hydra -launcher fork -iface lo -n 2 "
		slurm = "../../testbeds/slurm-local srun --overcommit -n 2 "
	)
	for name, script := range map[string]string{
		"lcirun":      "lcirun -n 2 -bind core $BENCH",
		"hydra":       hydra + "$BENCH",
		"hydra port":  hydra + "-pmi-port $BENCH",
		"open mpi":    "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 2 $BENCH",
		"slurm pmi2":  slurm + "--mpi=pmi2 $BENCH",
		"slurm pmix":  slurm + "--mpi=pmix $BENCH",
		"pmi library": "PMI_LIBRARY=libpmi.so.0 " + slurm + "--mpi=none $BENCH",
		"two jobs": `export LCI_ROOT="$SOCKET" LCI_SIZE=2 LCI_SECRET=shared
			LCI_RANK=1 lcirun -n 1 $BENCH & LCI_RANK=0 lcirun -n 1 $BENCH && wait $!`,
	} {
		t.Run(name, func(t *testing.T) {
			out := exectest.Command(t, "sh", "-c", script).Must()
			// Ranks that took themselves for lone processes would each print a table.
			type result struct {
				Size   int
				Server string
			}
			var results []result
			for text := range strings.Lines(out) {
				var line result
				assert.NoError(t, json.Unmarshal([]byte(text), &line), text)
				results = append(results, line)
			}
			assert.Equal(t, []result{{8, "shm"}, {1 << 20, "shm"}}, results)
		})
	}
}
