package exectest

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusAndOutput(t *testing.T) {
	c := Command(t, "sh", "-c", "echo out; echo errs >&2; exit 3")
	assert.Equal(t, 3, c.Status())
	assert.Equal(t, "out\n", c.Out.String())
	assert.Equal(t, "out\nerrs\n", c.Wrote())
}

// A hurried test is near its timeout, and keeps its errors to itself.
type hurried struct {
	testing.TB
	errors string
}

func (*hurried) Deadline() (time.Time, bool)         { return time.Now().Add(margin + 2*time.Second), true }
func (h *hurried) Errorf(format string, args ...any) { h.errors += fmt.Sprintf(format, args...) }

// The shell and its child ignore the request to quit, and hold the pipe open.
func TestOverstayingIsReported(t *testing.T) {
	t.Parallel()
	var h hurried
	t.Run("program", func(t *testing.T) {
		h.TB = t
		c := Command(&h, "sh", "-c", `trap "" QUIT; echo $((6 * 7)) >&2; sleep 100 & wait`)
		pipe := c.Pipe()
		require.NoError(t, c.Start())
		_, err := io.ReadAll(pipe)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Equal(t, -1, c.Status())
	})
	assert.Regexp(t, "gave up waiting for .*, which wrote:\n42\n", h.errors)
}

// A grandchild of the test holds a pipe, whose end shows that it has gone.
func TestNothingIsLeft(t *testing.T) {
	const howVar = "EXECTEST_END"
	if how := os.Getenv(howVar); how != "" {
		c := Command(t, "sh", "-c", "sleep 100 >/dev/null 2>&1 & echo started >&3")
		c.ExtraFiles = []*os.File{os.NewFile(3, "held")}
		if c.Must(); how == "killed" {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		return
	}
	for _, how := range []string{"returns", "killed"} {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		defer r.Close()
		c := Command(t, os.Args[0], "-test.run=^TestNothingIsLeft$")
		c.Env, c.ExtraFiles = append(c.Env, howVar+"="+how), []*os.File{w}
		c.Status()
		require.NoError(t, w.Close())
		require.NoError(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
		said, err := io.ReadAll(r)
		require.NoError(t, err, how)
		require.Equal(t, "started\n", string(said), c.Wrote())
	}
}
