//go:build linux

package faulttest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// patience bounds what should take a moment, on a machine that is overloaded.
	patience = 20 * time.Second
	jobLimit = 3 * patience
)

// onEachServer runs test for each value of Config.Servers that is under test.
func onEachServer(t *testing.T, test func(t *testing.T, servers string)) {
	all := []string{"shm", "tcp"}
	if named := os.Getenv("LCI_SERVERS"); named != "" {
		all = []string{named}
	}
	for _, servers := range all {
		t.Run(servers, func(t *testing.T) { test(t, servers) })
	}
}

// A job is a set of ranks, each of them a process.
type job struct {
	ranks  int
	config lci.Config
	dying  []int
	// prepare, if not nil, runs in each rank before it opens its runtime.
	prepare func(rank int)
}

// run runs the job on each server.
func (j job) run(t *testing.T, body func(testing.TB, *lci.Runtime)) {
	onEachServer(t, func(t *testing.T, servers string) { j.runOn(t, servers, body) })
}

func (j job) runOn(t *testing.T, servers string, body func(testing.TB, *lci.Runtime)) {
	config := func(rank int) lci.Config {
		// These are also for the further runtimes that a rank opens.
		require.NoError(t, os.Setenv("LCI_SERVERS", servers)) //nolint:usetesting // the process is this test's alone
		if j.prepare != nil {
			j.prepare(rank)
		}
		return j.config
	}
	options := lcitest.Options{Mode: lcitest.Processes, Config: config, Dying: j.dying, Timeout: jobLimit}
	options.Run(t, j.ranks, func(t testing.TB, rt *lci.Runtime) {
		defer time.AfterFunc(jobLimit*3/4, func() { t.Log("still running:", dump(rt), stacks()) }).Stop()
		body(t, rt)
	})
}

func dump(rt *lci.Runtime) string {
	var text strings.Builder
	_ = rt.Dump(&text) // only the writer could fail
	return text.String()
}

// repeats returns n, or a tenth of it in a short run.
func repeats(n int) int {
	if testing.Short() {
		return max(n/10, 1)
	}
	return n
}

// eventually waits, outside the library, until ok reports true.
func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience || t.Context().Err() != nil {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// A note is a file through which ranks talk without the library.
type note string

func (n note) of(rank int) note { return n + note(strconv.Itoa(rank)) }
func (n note) path() string     { return filepath.Join(os.TempDir(), "note-"+string(n)) }

func (n note) write(t testing.TB, value any) {
	require.NoError(t, os.WriteFile(n.path()+".new", fmt.Append(nil, value), 0o600))
	require.NoError(t, os.Rename(n.path()+".new", n.path()))
}

func (n note) written() bool { return unix.Access(n.path(), unix.F_OK) == nil }

// read waits for the note.
func (n note) read(t testing.TB) string {
	t.Helper()
	eventually(t, "the note "+string(n), n.written)
	text, err := os.ReadFile(n.path())
	require.NoError(t, err)
	return string(text)
}

func (n note) number(t testing.TB) int64 {
	t.Helper()
	number, err := strconv.ParseInt(n.read(t), 10, 64)
	require.NoError(t, err)
	return number
}

// takeStderr sends this process's standard error to the note.
func (n note) takeStderr(t testing.TB) {
	file, err := os.Create(n.path())
	require.NoError(t, err)
	require.NoError(t, unix.Dup3(int(file.Fd()), unix.Stderr, 0))
	require.NoError(t, file.Close())
}

// pattern returns n bytes that depend on seed.
func pattern(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b) // it never fails
	return b
}

var errRetry = errors.New("the post said Retry")

// accepted returns an error unless a post has been taken.
func accepted(r lci.Result, err error) error {
	if r == lci.Retry {
		return errRetry
	}
	return err
}

// shareHandles returns the handles of all ranks' regions.
func shareHandles(t testing.TB, rt *lci.Runtime, region *lci.Region) []lci.Handle {
	all := make([]lci.Handle, rt.Size())
	require.NoError(t, rt.Do(t.Context(), lci.Allgather(all, []lci.Handle{region.Handle()})))
	return all
}

func register(t testing.TB, rt *lci.Runtime, buf []byte) *lci.Region {
	region, err := rt.Register(buf)
	require.NoError(t, err)
	return region
}

func alloc(t testing.TB, rt *lci.Runtime, size int) *lci.Region {
	region, err := rt.Alloc(size)
	require.NoError(t, err)
	return region
}

// open returns a further runtime, which the caller closes.
func open(t testing.TB, config lci.Config) *lci.Runtime {
	rt, err := config.Open(t.Context())
	require.NoError(t, err)
	return rt
}
