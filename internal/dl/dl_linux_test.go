//go:build cgo

package dl_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/dl"
	"github.com/golci/golci/internal/dl/dltest"
	"github.com/golci/golci/internal/exectest"
)

// buildGrabber compiles a fresh copy of testdata/grabber.c with cgo's compiler.
func buildGrabber(t *testing.T) string {
	cc := strings.Fields(exectest.Command(t, "go", "env", "CC").Must())
	path := filepath.Join(t.TempDir(), "libgrabber.so")
	exectest.Command(t, append(cc, "-shared", "-fPIC", "-o", path, "testdata/grabber.c")...).Must()
	return path
}

func TestOpenTakesTheFirstThatLoads(t *testing.T) {
	lib, err := dl.Open("", "libabsent.so.1", buildGrabber(t))
	require.NoError(t, err)
	answer, err := lib.Symbol("grabber_answer")
	require.NoError(t, err)
	require.EqualValues(t, 42, *(*int32)(answer))

	_, err = lib.Symbol("signal@NO_SUCH_VERSION")
	require.ErrorContains(t, err, "signal@NO_SUCH_VERSION")

	var found, a, b *[0]byte
	require.NoError(t, lib.Bind(dl.Funcs{"signal": &found}))
	require.NotNil(t, found)
	err = lib.Bind(dl.Funcs{"absent_a": &a, "absent_b": &b})
	require.ErrorContains(t, err, "absent_a")
	require.ErrorContains(t, err, "absent_b")
}

func TestOpenNamesWhatItTried(t *testing.T) {
	_, err := dl.Open("libabsent.so.1", "libabsent.so.2")
	require.ErrorContains(t, err, "libabsent.so.1")
	require.ErrorContains(t, err, "libabsent.so.2")
	_, err = dl.Open("")
	require.ErrorContains(t, err, "no name")
}

func TestSignalsSurviveLoading(t *testing.T) {
	path := buildGrabber(t)
	_, err := dl.Open(path)
	require.NoError(t, err)
	dltest.CheckSignals(t)
}

func TestSignalsSurviveNestingAndPanic(t *testing.T) {
	path := buildGrabber(t)
	require.PanicsWithValue(t, "from f", func() {
		dl.KeepSignals(func() {
			_, err := dl.Open(path)
			require.NoError(t, err)
			panic("from f")
		})
	})
	dltest.CheckSignals(t)
}
