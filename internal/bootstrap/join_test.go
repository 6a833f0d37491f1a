package bootstrap_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/bootstrap"
)

// setEnv leaves only the given variables of any launcher.
func setEnv(t *testing.T, vars string) {
	for _, v := range os.Environ() {
		for _, prefix := range []string{"PMI", "OMPI_", "SLURM_", "FLUX_"} {
			if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	for v := range strings.FieldsSeq(vars) {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
}

func chosen(o bootstrap.Options) (names []string) {
	for _, l := range bootstrap.Detect(o) {
		if l.Chosen {
			names = append(names, l.Name)
		}
	}
	return names
}

func TestAloneOnlyWhenAlone(t *testing.T) {
	for vars, problem := range map[string]string{
		"":                       "",
		"OMPI_COMM_WORLD_SIZE=1": "",
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0":                                        "", // sbatch
		"SLURM_JOB_ID=7 SLURM_NTASKS=4":                                                       "", // salloc
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4":       "", // its interactive step
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1": "",
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=0":                        "--mpi=pmi2",
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEPID=0":                         "--mpi=pmi2",
		"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=2":                                        "--mpi=pmi2",
		"SLURM_NTASKS=4":                      "SLURM_NTASKS=4",
		"OMPI_COMM_WORLD_SIZE=4":              "OMPI_COMM_WORLD_SIZE=4",
		"FLUX_JOB_SIZE=2":                     "pmi=simple",
		"PMI_RANK=1":                          "PMI_FD",
		"PMI_FD=999999 PMI_RANK=0 PMI_SIZE=2": "not an open socket",
		"PMI_FD=three PMI_RANK=0 PMI_SIZE=2":  `PMI_FD is "three"`,
		"PMI_LIBRARY=/no/such/libpmi.so":      "PMI_LIBRARY is /no/such/libpmi.so, but",
	} {
		t.Run(vars, func(t *testing.T) {
			setEnv(t, vars)
			j, err := bootstrap.Join(t.Context(), bootstrap.Options{})
			if problem != "" {
				assert.ErrorContains(t, err, problem)
				assert.Empty(t, chosen(bootstrap.Options{}))
				return
			}
			require.NoError(t, err)
			assert.Equal(t, []string{j.Launcher()}, chosen(bootstrap.Options{}))
			assert.Equal(t, [2]int{0, 1}, [2]int{j.Rank(), j.Size()})
			assert.False(t, bootstrap.Launched())
			assert.NoError(t, exchange(t.Context(), j))
			assert.NoError(t, j.Close())
		})
	}
}

func TestBadOptions(t *testing.T) {
	setEnv(t, "")
	for problem, o := range map[string]bootstrap.Options{
		"no root address":    {Rank: 1, Size: 2},
		"size is 0":          {Root: "127.0.0.1:1", Secret: secret},
		"rank 2 is not in":   {Rank: 2, Size: 2, Root: "127.0.0.1:1", Secret: secret},
		"rank -1 is not in":  {Rank: -1, Size: 2, Root: "127.0.0.1:1", Secret: secret},
		"needs a secret":     {Size: 2, Root: "127.0.0.1:1"},
		`"127.0.0.1", but`:   {Size: 2, Root: "127.0.0.1", Secret: secret},
		`"127.0.0.1:0", but`: {Size: 2, Root: "127.0.0.1:0", Secret: secret},
	} {
		_, err := bootstrap.Join(t.Context(), o)
		assert.ErrorContains(t, err, problem)
		assert.Empty(t, chosen(o))
	}
}

func TestMisuse(t *testing.T) {
	setEnv(t, "")
	ctx := t.Context()
	j, err := bootstrap.Join(ctx, bootstrap.Options{})
	require.NoError(t, err)
	for _, key := range []string{"", "Upper", "a b", "a=b", strings.Repeat("k", 17)} {
		assert.ErrorContains(t, j.Put(ctx, key, nil), "lower-case")
	}
	assert.ErrorContains(t, j.Put(ctx, "key", make([]byte, bootstrap.MaxValue+1)), "the limit is 4096")
	require.NoError(t, j.Put(ctx, "key", nil))
	assert.ErrorContains(t, j.Put(ctx, "key", nil), "has been used")
	_, err = j.Get(ctx, 1, "key")
	assert.ErrorContains(t, err, "rank 1 is not in")

	ended, cancel := context.WithCancel(ctx)
	cancel()
	assert.ErrorIs(t, j.Fence(ended), context.Canceled)
	require.NoError(t, j.Close())
	assert.ErrorContains(t, j.Fence(ctx), "closed")
}
