package lcitest_test

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var modes = map[string]lcitest.Mode{"simulated": lcitest.Simulated, "one process": lcitest.OneProcess, "processes (real)": lcitest.Processes}

// ring passes each rank's process number to the next rank, and returns what
// this one got.
func ring(t testing.TB, rt *lci.Runtime) string {
	require.NoError(t, rt.Send(t.Context(), (rt.Rank()+1)%rt.Size(), 1, fmt.Appendf(nil, "%10d", os.Getpid())))
	got := make([]byte, 10)
	_, err := rt.Recv(t.Context(), (rt.Rank()+rt.Size()-1)%rt.Size(), 1, got)
	require.NoError(t, err)
	return string(got)
}

func TestRunCallsEveryRank(t *testing.T) {
	var seen, cleaned atomic.Int64
	lcitest.Run(t, 5, func(t testing.TB, rt *lci.Runtime) {
		t.Cleanup(func() { cleaned.Add(1) })
		ring(t, rt)
		seen.Add(1 << rt.Rank())
	})
	assert.EqualValues(t, 0b11111, seen.Load())
	assert.EqualValues(t, 5, cleaned.Load())
}

func TestModes(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			o := lcitest.Options{Mode: mode, Config: func(int) lci.Config { return lci.Config{Servers: "tcp"} }}
			for _, size := range []int{2, 3} {
				o.Run(t, size, func(t testing.TB, rt *lci.Runtime) {
					assert.Equal(t, size, rt.Size())
					assert.Equal(t, mode != lcitest.Processes, ring(t, rt) == fmt.Sprintf("%10d", os.Getpid()))
					server := "tcp"
					if mode == lcitest.Simulated {
						server = "sim"
					}
					assert.Contains(t, rt.Stats()[0].Servers, server)
				})
			}
		})
	}
}

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	time.Sleep(time.Minute)
}

func TestSurvivorsRunOn(t *testing.T) {
	lcitest.Options{Mode: lcitest.Processes, Dying: []int{1}}.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		if rt.Rank() == 1 {
			die()
		}
		_, err := rt.Recv(t.Context(), 1, 1, nil)
		assert.ErrorAs(t, err, new(*lci.PeerError))
	})
}

// A mishap is what rank 1 does, while rank 0 waits for a message in vain unless
// it is idle.
type mishap struct {
	options lcitest.Options
	do      func(testing.TB)
	idle    bool
	want    string
}

func mishaps() map[string]mishap {
	processes := lcitest.Options{Mode: lcitest.Processes}
	dying := lcitest.Options{Mode: lcitest.Processes, Dying: []int{1}}
	all := map[string]mishap{
		"exit":         {processes, func(testing.TB) { syscall.Exit(0) }, true, "rank 1 ended before its function returned"},
		"death":        {processes, func(testing.TB) { die() }, false, "rank 1 was ended by signal 9"},
		"no death":     {dying, func(testing.TB) {}, true, "rank 1 was to die"},
		"dying fails":  {dying, func(t testing.TB) { t.Fatal("boom") }, false, "rank 1: boom"},
		"deaf":         {lcitest.Options{Timeout: time.Second}, func(testing.TB) { select {} }, true, "rank 1 did not stop"},
		"bad settings": {lcitest.Options{Mode: lcitest.OneProcess, Config: func(rank int) lci.Config { return lci.Config{Budget: rank} }}, nil, true, "rank 1: lci: settings"},
		"dying here":   {lcitest.Options{Dying: []int{1}}, nil, true, "only in the mode Processes"},
	}
	for name, mode := range map[string]lcitest.Mode{"here": lcitest.Simulated, "apart": lcitest.Processes} {
		o := lcitest.Options{Mode: mode}
		all["fatal "+name] = mishap{o, func(t testing.TB) { t.Fatalf("%s", "boom") }, false, `lcitest_test.go:\d+: rank 1: boom`}
		all["error "+name] = mishap{o, func(t testing.TB) { t.Error("boom") }, true, `lcitest_test.go:\d+: rank 1: boom`}
		all["panic "+name] = mishap{o, func(testing.TB) { panic("boom") }, false, "rank 1: panic: boom"}
		o.Timeout = 2 * time.Second
		all["stuck "+name] = mishap{o, func(t testing.TB) { <-t.Context().Done() }, false, "timed out after 2s with rank"}
	}
	return all
}

// TestFailuresAreReported runs each mishap in a copy of the test, which fails.
func TestFailuresAreReported(t *testing.T) {
	if m, ok := mishaps()[os.Getenv("MISHAP")]; ok {
		m.options.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
			if rt.Rank() == 1 {
				m.do(t)
			} else if !m.idle {
				_, _ = rt.Recv(context.WithoutCancel(t.Context()), lci.AnyRank, 1, nil)
			}
		})
		return
	}
	runs := map[string]*exectest.Cmd{}
	for name := range mishaps() {
		cmd := exectest.Command(t, os.Args[0], "-test.run=^TestFailuresAreReported$", "-test.timeout=50s")
		cmd.Env, runs[name] = append(cmd.Env, "MISHAP="+name), cmd
		require.NoError(t, cmd.Start())
	}
	for name, m := range mishaps() {
		cmd := runs[name]
		assert.Equal(t, 1, cmd.Status(), "%s: %s", name, cmd.Wrote())
		assert.Regexp(t, m.want, cmd.Wrote(), name)
	}
}

func TestSkip(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			lcitest.Options{Mode: mode}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
				if rt.Rank() == 1 {
					t.Skip("this is what the test checks")
				}
			})
			t.Error("Run returned")
		})
	}
}
