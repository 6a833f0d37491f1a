package bootstrap

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
)

// probeAlone fails if the process was plainly started as one of several.
func probeAlone(Options) (string, error) {
	const (
		root  = ", or set LCI_RANK, LCI_SIZE, LCI_ROOT and LCI_SECRET"
		slurm = "give srun --mpi=pmi2 or --mpi=pmix"
	)
	for _, sign := range []struct {
		name   string
		most   int // the largest value that a lone process can have
		advice string
	}{
		{"OMPI_COMM_WORLD_SIZE", 1, "use a program built with cgo, and let mpirun's PMIX_ variables reach it"},
		{"PMI_SIZE", 1, "let the launcher's PMI_FD and that descriptor reach the program"},
		{"PMI_RANK", 0, "let the launcher's PMI_FD and that descriptor reach the program"},
		{"PMIX_RANK", -1, "use a program built with cgo, and let the launcher's PMIX_ variables reach it"},
		{slurmTasks(), 1, slurm},
		{"FLUX_JOB_SIZE", 1, "give flux run -o pmi=simple"},
	} {
		if n, err := strconv.Atoi(os.Getenv(sign.name)); err == nil && n > sign.most {
			if sign.name == "PMIX_RANK" && (os.Getenv("OMPI_COMM_WORLD_SIZE") == "1" || os.Getenv("SLURM_STEP_NUM_TASKS") == "1") {
				continue
			}
			return "", fmt.Errorf("%s=%d shows that this process is one of several, but it cannot reach its launcher: %s%s",
				sign.name, n, sign.advice, root)
		}
	}
	return "no launcher started this process, so it is rank 0 of 1", nil
}

// slurmTasks names the variable that counts the tasks started with this one.
// It returns "" in the shell of a batch script or of salloc, where
// SLURM_NTASKS only describes the allocation.
func slurmTasks() string {
	const firstSpecialStep = 0xfffffff0 // the batch and interactive steps are above it
	step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
	task := os.Getenv("SLURM_PROCID")
	switch {
	case err == nil && step >= firstSpecialStep:
		return ""
	case anySet("SLURM_STEP_NUM_TASKS"):
		return "SLURM_STEP_NUM_TASKS"
	case err != nil && anySet("SLURM_JOB_ID", "SLURM_JOBID") && (task == "" || task == "0"):
		return ""
	}
	return "SLURM_NTASKS"
}

func joinAlone(context.Context, Options) (Job, error) {
	return newJob(nameAlone, 0, 1, new(alone)), nil
}

// alone is the store of a job with one rank.
type alone struct{ values sync.Map }

func (a *alone) put(_ context.Context, key string, value []byte) error {
	a.values.Store(key, string(value))
	return nil
}

func (a *alone) get(_ context.Context, _ int, key string) ([]byte, error) {
	if v, ok := a.values.Load(key); ok {
		return []byte(v.(string)), nil
	}
	return nil, errNoValue
}

func (*alone) fence(context.Context) error { return nil }
func (*alone) operations() int             { return 0 }
func (*alone) abort(int, string)           {}
func (*alone) close() error                { return nil }
