package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// forever bounds a wait for something that must happen.
const forever = 30 * time.Second

// A launcher keeps the values and fences of a job within this process.
type launcher struct {
	size    int
	mu      sync.Mutex
	values  map[string][]byte
	arrived int
	release chan struct{}
	// forge, if set, changes a value on its way to a reader.
	forge func(rank int, value []byte) []byte
}

func newLauncher(size int) *launcher {
	return &launcher{size: size, values: make(map[string][]byte), release: make(chan struct{})}
}

type job struct {
	*launcher
	rank   int
	ops    atomic.Int64
	closed atomic.Bool
}

func (j *job) Rank() int         { return j.rank }
func (j *job) Size() int         { return j.size }
func (j *job) Launcher() string  { return "test" }
func (j *job) Operations() int   { return int(j.ops.Load()) }
func (j *job) Abort(int, string) {}
func (j *job) Close() error      { j.closed.Store(true); return nil }

func (j *job) Put(_ context.Context, key string, value []byte) error {
	j.ops.Add(1)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.values[fmt.Sprint(j.rank, key)] = value
	return nil
}

func (j *job) Get(_ context.Context, rank int, key string) ([]byte, error) {
	j.ops.Add(1)
	j.mu.Lock()
	defer j.mu.Unlock()
	value, ok := j.values[fmt.Sprint(rank, key)]
	if !ok {
		return nil, errors.New("no such key")
	}
	if j.forge != nil {
		value = j.forge(rank, value)
	}
	return value, nil
}

func (j *job) Fence(ctx context.Context) error {
	j.ops.Add(1)
	j.mu.Lock()
	release := j.release
	if j.arrived++; j.arrived == j.size {
		j.arrived, j.release = 0, make(chan struct{})
		close(release)
	}
	j.mu.Unlock()
	select {
	case <-release:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A probe is a server that moves nothing, and lets tests at the socket.
type probe struct {
	server.Server
	link func(ctx context.Context, rank int) error
	rank int
}

type probeConn struct {
	server.Conn
	sock net.Conn
}

func (probe) Close() error          { return nil }
func (probeConn) Caps() server.Caps { return server.Caps{Server: "probe"} }

func (p probe) Link(ctx context.Context, _ int, sock net.Conn) (server.Conn, error) {
	if p.link != nil {
		if err := p.link(ctx, p.rank); err != nil {
			return nil, err
		}
	}
	return probeConn{sock: sock}, nil
}

func filter(s string) choose.Filter {
	f, err := choose.ParseFilter(s)
	if err != nil {
		panic(err)
	}
	return f
}

func options(servers string, link func(context.Context, int) error) Options {
	return Options{
		Servers: filter(servers),
		Drivers: []server.Driver{{Name: "probe", Open: func(o server.Options) (server.Server, error) {
			return probe{link: link, rank: o.Rank}, nil
		}}},
		PeerTimeout: forever,
		Logger:      slog.New(slog.DiscardHandler),
		Notice:      func(string) {},
	}
}

// tryOpen opens every rank of a job, each in its own goroutine.
func tryOpen(t *testing.T, l *launcher, opts func(rank int) Options) ([]*Network, []error) {
	ctx, cancel := context.WithTimeout(t.Context(), forever)
	defer cancel()
	nets, errs := make([]*Network, l.size), make([]error, l.size)
	var wg sync.WaitGroup
	for rank := range nets {
		wg.Go(func() {
			if nets[rank], errs[rank] = Open(ctx, &job{launcher: l, rank: rank}, opts(rank)); errs[rank] == nil {
				t.Cleanup(func() { nets[rank].Close() })
			}
		})
	}
	wg.Wait()
	return nets, errs
}

func openJob(t *testing.T, size int, opts Options) []*Network {
	nets, errs := tryOpen(t, newLauncher(size), func(int) Options { return opts })
	require.NoError(t, errors.Join(errs...))
	return nets
}

// overEachSocket runs a test over a Unix socket that the mesh watches, and over
// a TCP socket that the server owns.
func overEachSocket(t *testing.T, test func(t *testing.T, opts Options)) {
	for _, servers := range []string{"probe", "tcp"} {
		t.Run(servers, func(t *testing.T) { test(t, options(servers, nil)) })
	}
}

type event struct {
	peer     int
	conn     server.Conn
	greeting string
	lost     error
}

// An owner records what its port says.
type owner struct {
	server.Port
	greeting string
	events   chan event
}

func (o *owner) Greeting() []byte { return []byte(o.greeting) }
func (o *owner) Wake()            {}

func (o *owner) Linked(peer, _ int, conn server.Conn, greeting []byte) {
	o.events <- event{peer: peer, conn: conn, greeting: string(greeting)}
}

func (o *owner) Lost(peer int, cause error) { o.events <- event{peer: peer, lost: cause} }

func greeting(rank, device int) string { return fmt.Sprintf("rank %d, device %d", rank, device) }

func openDevice(t *testing.T, n *Network, device int) *owner {
	o := &owner{greeting: greeting(n.Rank(), device), events: make(chan event, 2*n.Size())}
	var err error
	o.Port, err = n.Open(device, o)
	require.NoError(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func (o *owner) next(t *testing.T) event {
	t.Helper()
	select {
	case e := <-o.events:
		return e
	case <-time.After(forever):
		require.FailNow(t, "no event")
		return event{}
	}
}

func (o *owner) linked(t *testing.T, peer int) event {
	t.Helper()
	e := o.next(t)
	require.NoError(t, e.lost)
	require.Equal(t, peer, e.peer)
	return e
}

func (o *owner) lost(t *testing.T, peer int) error {
	t.Helper()
	e := o.next(t)
	require.Error(t, e.lost)
	require.Equal(t, peer, e.peer)
	return e.lost
}

func (o *owner) hearsNothing(t *testing.T) {
	t.Helper()
	select {
	case e := <-o.events:
		require.FailNow(t, "unexpected event", "%+v", e)
	case <-time.After(30 * time.Millisecond):
	}
}
