package lci_test

import (
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

// realServers returns the servers that tests use: those of LCI_SERVERS, or else
// the ones that every build has.
func realServers() []string {
	if named := os.Getenv("LCI_SERVERS"); named != "" {
		return []string{named}
	}
	if runtime.GOOS != "linux" {
		return []string{"tcp"}
	}
	return []string{"shm", "tcp"}
}

// onEachNetwork runs body on a simulated network of each kind of bulk transfer,
// and on the real servers, native and emulated.
func onEachNetwork(t *testing.T, ranks int, cfg lci.Config, body func(testing.TB, *lci.Runtime)) {
	for name, link := range map[string]sim.Link{
		"frames": {Bulk: server.NoBulk, MaxFrame: server.MinFrame},
		"rma":    {Bulk: server.RMA, MaxTransfer: 50_000, InPieces: 64 << 10, QueueBytes: 20_000},
		"mapped": {Bulk: server.RMA, Mapper: true, Durable: true},
		"tokens": {Bulk: server.Tokens, MaxTransfer: 50_000, Gather: true},
	} {
		t.Run(name, func(t *testing.T) {
			lcitest.Options{Sim: sim.Config{Local: link}, Config: func(int) lci.Config { return cfg }}.Run(t, ranks, body)
		})
	}
	for _, name := range realServers() {
		for _, noRMA := range []bool{false, true} {
			if noRMA && name == "tcp" {
				continue
			}
			t.Run(map[bool]string{false: name, true: name + "-emulated"}[noRMA], func(t *testing.T) {
				cfg := cfg
				cfg.Servers, cfg.NoRMA = name, noRMA
				lcitest.Options{Mode: lcitest.OneProcess, Config: func(int) lci.Config { return cfg }}.Run(t, ranks, body)
			})
		}
	}
}

// thresholdSizes lie on both sides of every size at which a path changes.
func thresholdSizes() (sizes []int) {
	for shift := 9; shift <= 18; shift++ {
		sizes = append(sizes, 1<<shift-1, 1<<shift, 1<<shift+1)
	}
	return append(sizes, 0, 1, 48, 49, 128<<10, 128<<10+1, 192<<10, 192<<10+1, 384<<10, 384<<10+1, 1<<20+3)
}

// pattern returns n bytes that depend on seed.
func pattern(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

// must returns a check that a blocking post has finished.
func must(t testing.TB) func(lci.Result, error) {
	return func(r lci.Result, err error) {
		t.Helper()
		require.NoError(t, err)
		require.Equal(t, lci.Done, r)
	}
}

// accepted returns a check that a post was not refused.
func accepted(t testing.TB) func(lci.Result, error) {
	return func(r lci.Result, err error) {
		t.Helper()
		require.NoError(t, err)
		require.NotEqual(t, lci.Retry, r)
	}
}
