// Package exectest runs other programs for tests. A program that overstays is
// stopped, and fails its test with what it wrote. Nothing in its process group
// outlives the test, even if the test binary is killed.
package exectest

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// limit is enough to build the module with an empty cache on a busy machine.
	limit = 150 * time.Second
	// grace is for a Go program to print its stacks when it is told to quit.
	grace = 3 * time.Second
	// margin is left between a program's time and the test binary's timeout,
	// which would say nothing about the program.
	margin = 3 * grace
)

// Context returns a context that ends when a program has had its time. Unlike
// t.Context, it lasts through the cleanups that are registered after this call.
func Context(t testing.TB) context.Context {
	left := limit
	if t, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if end, ok := t.Deadline(); ok {
			left = min(left, time.Until(end)-margin)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), left)
	t.Cleanup(cancel)
	return ctx
}

// A Cmd is a program whose output is kept.
type Cmd struct {
	*exec.Cmd
	Out, Errs Buffer
	// Group is the id of its process group.
	Group int

	t        testing.TB
	deadline time.Time
}

// Command is like [exec.Command]. It sets Env, for the caller to append to.
func Command(t testing.TB, command ...string) *Cmd {
	ctx := Context(t)
	c := &Cmd{Cmd: exec.CommandContext(ctx, command[0], command[1:]...), t: t}
	var overstayed atomic.Bool
	t.Cleanup(func() {
		if c.Process != nil && c.ProcessState == nil {
			_ = c.Process.Kill() // it may have left its group
			_ = c.Wait()
		}
		if overstayed.Load() {
			t.Errorf("gave up waiting for %v, which wrote:\n%s", c, c.Wrote())
		}
	})
	c.deadline, _ = ctx.Deadline()
	c.Group = newGroup(t)
	c.Env, c.Stdout, c.Stderr = os.Environ(), &c.Out, &c.Errs
	c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.Group}
	c.WaitDelay = grace
	c.Cancel = func() error {
		overstayed.Store(true)
		return syscall.Kill(-c.Group, syscall.SIGQUIT)
	}
	return c
}

// newGroup returns a process group whose leader kills it when its input ends,
// as it does with the test or with this process.
func newGroup(t testing.TB) int {
	leader := exec.Command("/bin/sh", "-c", `trap "" HUP INT QUIT TERM; read _; kill -KILL 0`)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := leader.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, leader.Start())
	t.Cleanup(func() {
		input.Close()
		_ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL) // the leader may be stopped
		_ = leader.Wait()
	})
	return leader.Process.Pid
}

// Pipe returns the program's standard output, in place of Out. A read fails
// when the program has had its time, whoever holds the other end.
func (c *Cmd) Pipe() io.ReadCloser {
	c.Stdout = nil
	pipe, err := c.StdoutPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, pipe.(*os.File).SetReadDeadline(c.deadline.Add(grace/2))) // before package exec closes it
	return pipe
}

// Status starts the program if need be, waits for it, and returns its exit
// status, which is -1 after a signal.
func (c *Cmd) Status() int {
	c.t.Helper()
	if c.Process == nil {
		require.NoError(c.t, c.Start())
	}
	if err := c.Wait(); c.ProcessState == nil || errors.Is(err, context.DeadlineExceeded) {
		c.t.Fatalf("%v: %v", c, err)
	}
	return c.ProcessState.ExitCode()
}

// Must is like Status for a program that must succeed, and returns Out.
func (c *Cmd) Must() string {
	c.t.Helper()
	if c.Status() != 0 {
		c.t.Fatalf("%v: %v\n%s", c, c.ProcessState, c.Wrote())
	}
	return c.Out.String()
}

// Wrote returns Out, and then Errs.
func (c *Cmd) Wrote() string { return c.Out.String() + c.Errs.String() }

// A Buffer holds output, and may be read while the program runs.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
