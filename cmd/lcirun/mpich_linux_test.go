//go:build integration

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/golci/golci/internal/exectest"
)

func TestMPICHProgram(t *testing.T) {
	t.Setenv("UCX_TLS", "self,sm") // no network interface
	sum := filepath.Join(t.TempDir(), "sum")
	exectest.Command(t, "mpicc.mpich", "-o", sum, "testdata/sum.c").Must()

	r := lcirun(t, "-n", "4", sum)
	assert.ElementsMatch(t, []string{"0/4=6", "1/4=6", "2/4=6", "3/4=6"}, r.words(4))
	assert.Zero(t, r.Status(), &r.Errs)

	r = lcirun(t, "-n", "4", sum, "abort")
	assert.Equal(t, 17, r.Status())
	assert.Contains(t, r.Errs.String(), "lcirun: rank 1 ")

	// MPI_Init must not wait for a rank that never calls it.
	r = lcirun(t, "-n", "2", "sh", "-c", `[ $PMI_RANK = 1 ] || exec "$0"`, sum)
	assert.Positive(t, r.Status())
	assert.Contains(t, r.Errs.String(), "lcirun: rank 0 ")
}
