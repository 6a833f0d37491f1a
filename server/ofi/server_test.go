//go:build ofi && linux

package ofi

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/servertest"
)

var (
	slow    = flag.Int("slow", 1, "divide the work by this much, on an emulated machine")
	timeout = flag.Duration("wait", 0, "bound each wait by this much")
)

// TestMain tests the provider that FI_PROVIDER names, which libfabric reads
// once. The script testbeds/test-ofi runs these tests on each in turn.
func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv("FI_PROVIDER") == "" {
		os.Setenv("FI_PROVIDER", "tcp")
	}
	liveWait = time.Duration(*slow) * 200 * time.Millisecond
	m.Run()
}

func conform(t *testing.T, adjust func(*server.Options)) {
	servertest.Run(t, servertest.Config{
		Driver: server.Driver{Name: "ofi", Open: Open},
		Adjust: adjust, Slow: *slow, Timeout: *timeout,
	})
}

func TestNative(t *testing.T) { conform(t, nil) }

func TestEmulated(t *testing.T) { conform(t, func(o *server.Options) { o.NoRMA = true }) }
