package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// moment computes that of a step from the wave's formula.
func moment(cells, step int) (m float64) {
	for i := range cells {
		m += math.Sin(waveNumber*float64(i)+frequency*float64(step)) * float64(i+1) / float64(cells)
	}
	return m / float64(cells)
}

func TestTwoJobs(t *testing.T) {
	const steps = 2*slots + 3
	t.Setenv("LCI_SECRET", rand.Text())
	exampletest.OnEachServer(t, func(t *testing.T) {
		for _, c := range []struct {
			writers, readers, cells int
			progress                string
		}{{3, 2, 200_003, "auto"}, {2, 3, 1, "auto"}, {2, 3, 50_000, "manual"}} {
			t.Setenv("LCI_PROGRESS", c.progress)
			dir, err := os.MkdirTemp("", "staging") //nolint:usetesting // a socket's path must be short
			require.NoError(t, err)
			t.Cleanup(func() { os.RemoveAll(dir) })
			root := "-root=" + filepath.Join(dir, "root")

			var written string
			writers := make(chan error, 1)
			go func() {
				var err error
				written, err = exampletest.Launch(t, c.writers, root,
					fmt.Sprint("-readers=", c.readers), fmt.Sprint("-cells=", c.cells), fmt.Sprint("-steps=", steps))
				writers <- err
			}()
			read, err := exampletest.Launch(t, c.readers, root, fmt.Sprint("-writers=", c.writers))
			require.NoError(t, errors.Join(err, <-writers))
			require.Contains(t, written, fmt.Sprintf("%d writers published %d steps in ", c.writers, steps))

			lines := strings.Split(read, "\n")
			require.Len(t, lines, steps+2)
			for step, line := range lines[:steps] {
				var got float64
				_, err := fmt.Sscanf(line, fmt.Sprint("step ", step, ": moment %g"), &got)
				require.NoError(t, err, line)
				require.InDelta(t, moment(c.cells, step), got, 1e-11, "step %d", step)
			}
			require.Contains(t, lines[steps], fmt.Sprintf("%d readers pulled %d bytes in ", c.readers, c.cells*cellSize*steps))
		}
	})
}
