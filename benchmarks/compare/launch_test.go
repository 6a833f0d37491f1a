//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaunchOfAPeer(t *testing.T) {
	const first = "echo a warning; echo pingpong 8 302.5; "
	for script, want := range map[string]string{
		first + "echo pingpong 64 368":      "",
		first + "sleep 60":                  "no end after 2s",
		first + "echo it broke >&2; exit 3": "exit status 3: it broke",
		first:                               "printed 1 results for 2 sizes",
	} {
		launcher := filepath.Join(t.TempDir(), "mpiexec")
		require.NoError(t, os.WriteFile(launcher, []byte("#!/bin/sh\n"+script), 0o777))
		peers := &tools{mpis: map[string]mpi{mpich: {launcher: launcher, version: "v"}}}
		j := job{Contender: "mpich-shm", task: pingpong}
		samples, err := peers.runner(2*time.Second).launch(t.Context(), j, []int{8, 64})
		require.NotEmpty(t, samples, script)
		assert.Equal(t, sample{job: j, Size: 8, Version: "v", Ns: 302.5}, samples[0])
		if want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("pingpong 8 302.5\n")
	f.Add(`{"size":8,"ns_per_op":41.5,"server":"shm"}`)
	f.Fuzz(func(t *testing.T, line string) {
		s := sample{task: pingpong}
		if _, ok := s.parse(line); ok {
			assert.Positive(t, s.Ns)
		}
	})
}
