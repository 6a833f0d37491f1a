// Package exampletest runs the examples as real processes, on each server.
package exampletest

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/golci/golci/internal/launch"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// mainVar tells a copy of the test binary to be the example itself.
const mainVar = "EXAMPLETEST_MAIN"

// Main is the TestMain of an example whose tests call [Launch].
func Main(m *testing.M, main func()) {
	if os.Getenv(mainVar) != "" {
		main()
	} else {
		m.Run()
	}
}

// OnEachServer runs test with LCI_SERVERS as it is, or if that is not set, with
// each of shared memory, TCP and, under the build tag ofi, libfabric.
func OnEachServer(t *testing.T, test func(*testing.T)) {
	if servers := os.Getenv("LCI_SERVERS"); servers != "" {
		t.Run(servers, test)
		return
	}
	for _, server := range servers {
		if server == "shm" && runtime.GOOS != "linux" {
			continue
		}
		t.Run(server, func(t *testing.T) {
			t.Setenv("LCI_SERVERS", server)
			if server == "ofi" {
				t.Setenv("FI_PROVIDER", "tcp")
			}
			test(t)
		})
	}
}

// Run runs body in each of size processes, on each server.
func Run(t *testing.T, size int, body func(testing.TB, *lci.Runtime)) {
	OnEachServer(t, func(t *testing.T) { lcitest.Options{Mode: lcitest.Processes}.Run(t, size, body) })
}

// Launch runs the example's main function as a job, and returns its output.
func Launch(t *testing.T, size int, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := launch.Run(ctx, launch.Job{
		Ranks: size, Command: append(launch.Self(size).Command[:1], args...),
		Env:    []string{mainVar + "=1", "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")},
		Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, &stderr)
	}
	return stdout.String(), err
}
