//go:build ofi && linux && cgo

package ofi

import (
	"context"
	"flag"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric/fabrictest"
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
	m.Run()
}

var driver = server.Driver{Name: "ofi", Open: Open}

func TestProcesses(t *testing.T) { fabrictest.Run(t, driver, "libfabric.so.1") }

func BenchmarkPingPong(b *testing.B) { fabrictest.PingPong(b, driver) }

func TestNative(t *testing.T) { conform(t, nil) }

func TestEmulated(t *testing.T) { conform(t, func(o *server.Options) { o.NoRMA = true }) }

func conform(t *testing.T, adjust func(*server.Options)) {
	set(t, &liveWait, time.Duration(*slow)*300*time.Millisecond)
	driver := driver
	if os.Getenv("FI_PROVIDER") == "shm" {
		set(t, &processID, 0)
		driver.Open = openGreeter
	}
	servertest.Run(t, servertest.Config{
		Driver: driver, Adjust: adjust, Slow: *slow, Timeout: *timeout, SharedFate: true,
	})
}

func set[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// A greeter sends first on every connection. That lets the shm provider carry
// transfers within one process, as it always does between two.
type greeter struct {
	server.Server
	greeted map[int32]bool
}

type greeterConn struct{ *conn }

func openGreeter(opts server.Options) (server.Server, error) {
	s, err := Open(opts)
	return greeter{s, map[int32]bool{}}, err
}

func (g greeter) Link(ctx context.Context, peer int, sock net.Conn) (server.Conn, error) {
	c, err := g.Server.Link(ctx, peer, sock)
	if err != nil {
		return nil, err
	}
	return greeterConn{c.(*conn)}, nil
}

func (c greeterConn) Start() {
	c.conn.Start()
	c.Send(0, 0, nil)
	c.s.Flush()
}

func (g greeter) Poll(ev *server.Events) {
	old := len(ev.Frames)
	g.Server.Poll(ev)
	kept := slices.DeleteFunc(ev.Frames[old:], func(f server.Frame) bool {
		first := !g.greeted[f.Peer]
		g.greeted[f.Peer] = true
		return first
	})
	ev.Frames = ev.Frames[:old+len(kept)]
}
