package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
)

// probeAlone fails if the process was plainly started as one of several.
func probeAlone(Options) (string, error) {
	const (
		wire = "let the launcher's PMI_FD and that descriptor reach the program"
		pmix = "build the program with cgo, and let it find libpmix.so.2 and the launcher's PMIX_ variables"
	)
	for _, sign := range []struct {
		name   string
		lone   int // its value in a job of one
		advice string
	}{
		{"OMPI_COMM_WORLD_SIZE", 1, pmix},
		{"PMI_SIZE", 1, wire},
		{"PMI_RANK", 0, wire},
		{slurmTasks(), 1, "give srun --mpi=pmi2, or --mpi=pmix for a program built with cgo"},
		{"FLUX_JOB_SIZE", 1, "give flux run -o pmi=simple"},
	} {
		if n, err := strconv.Atoi(os.Getenv(sign.name)); err == nil && n > sign.lone {
			return "", fmt.Errorf("%s=%d shows that this process is one of several, but it cannot reach its launcher: "+
				"%s; or set LCI_RANK, LCI_SIZE, LCI_ROOT and LCI_SECRET", sign.name, n, sign.advice)
		}
	}
	// Rank 0 of a PMIx job looks like any other until it has asked.
	if anySet("PMIX_RANK") && os.Getenv("OMPI_COMM_WORLD_SIZE") != "1" && os.Getenv(slurmTasks()) != "1" {
		return "", errors.New("PMIX_RANK shows that a launcher started this process, which cannot reach it: " + pmix)
	}
	return "no launcher started this process with others, so it is rank 0 of 1", nil
}

// slurmTasks names the variable that counts the tasks started with this one.
// It returns "" in the shell of a batch script or of salloc, where
// SLURM_NTASKS only describes the allocation.
func slurmTasks() string {
	const firstSpecialStep = 0xfffffff0 // the batch and interactive steps are above it
	step, err := strconv.ParseUint(cmp.Or(os.Getenv("SLURM_STEP_ID"), os.Getenv("SLURM_STEPID")), 10, 32)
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
