package auth

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ours = Protocol{Name: "test", Version: 3, Secret: []byte("the job's own secret")}

// A tape is a connection that records what is written to it.
type tape struct {
	net.Conn
	written bytes.Buffer
}

func (c *tape) Write(b []byte) (int, error) {
	c.written.Write(b)
	return c.Conn.Write(b)
}

type outcome struct {
	key  Key
	err  error
	sent []byte
}

func handshake(ctx context.Context, client, server Protocol) (c, s outcome) {
	run := func(side func(context.Context, net.Conn) (Key, error), conn net.Conn, o *outcome) {
		defer conn.Close()
		t := &tape{Conn: conn}
		o.key, o.err = side(ctx, t)
		o.sent = t.written.Bytes()
	}
	near, far := net.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() { run(client.Client, near, &c) })
	run(server.Server, far, &s)
	wg.Wait()
	return c, s
}

func TestMembersShareAFreshKey(t *testing.T) {
	c, s := handshake(t.Context(), ours, ours)
	require.NoError(t, c.err)
	require.NoError(t, s.err)
	require.Equal(t, c.key, s.key)
	for _, sent := range [][]byte{c.sent, s.sent} {
		require.False(t, bytes.Contains(sent, ours.Secret) || bytes.Contains(sent, c.key[:]))
	}
	again, _ := handshake(t.Context(), ours, ours)
	require.NotEqual(t, c.key, again.key)
}

func TestBothSidesLearnOfAMismatch(t *testing.T) {
	for _, theirs := range []Protocol{{"test", 3, []byte("a guess")}, {"other", 3, ours.Secret}} {
		c, s := handshake(t.Context(), theirs, ours)
		require.ErrorIs(t, c.err, ErrSecret)
		require.ErrorIs(t, s.err, ErrSecret)
		require.Equal(t, make([]byte, 32), s.sent[32:], "a stranger gets no MAC")
	}
	c, s := handshake(t.Context(), Protocol{"test", 4, ours.Secret}, ours)
	require.Equal(t, &VersionError{Ours: 4, Theirs: 3}, c.err)
	require.Equal(t, &VersionError{Ours: 3, Theirs: 4}, s.err)
}

// A script is a connection that reads fixed bytes and ignores what is written.
type script struct {
	net.Conn
	r io.Reader
}

func (s script) Read(b []byte) (int, error) { return s.r.Read(b) }
func (script) Write(b []byte) (int, error)  { return len(b), nil }
func (script) SetDeadline(time.Time) error  { return nil }

// FuzzHandshake starts from replays of a real handshake.
func FuzzHandshake(f *testing.F) {
	c, s := handshake(f.Context(), ours, ours)
	f.Add(c.sent)
	f.Add(s.sent)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := ours.Server(t.Context(), script{r: bytes.NewReader(data)})
		require.Error(t, err)
		_, err = ours.Client(t.Context(), script{r: bytes.NewReader(data)})
		require.Error(t, err)
	})
}

func TestOnlyTheContextEndsAWait(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := ours.Client(ctx, near)
	require.Equal(t, context.DeadlineExceeded, err)
}

// A counter is a listener that counts its open connections.
type counter struct {
	net.Listener
	open, most atomic.Int64
}

type counted struct {
	net.Conn
	closed func()
}

func (c *counted) Close() error { c.closed(); return c.Conn.Close() }

func (l *counter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.most.Store(max(l.most.Load(), l.open.Add(1)))
	return &counted{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
}

// serve runs a server that hangs up on members when it has admitted them.
func serve(t *testing.T) (*counter, func(context.Context) (net.Conn, error)) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &counter{Listener: inner}
	var wg sync.WaitGroup
	wg.Go(func() { ours.Serve(l, func(conn net.Conn, _ Key) { conn.Close() }, nil) })
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
		require.Zero(t, l.open.Load())
	})
	return l, func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
		if err == nil {
			t.Cleanup(func() { conn.Close() })
		}
		return conn, err
	}
}

func TestStalledStrangersAreBoundedAndLockNobodyOut(t *testing.T) {
	replay, _ := handshake(t.Context(), ours, ours)
	for name, says := range map[string][]byte{"silent": nil, "replaying": replay.sent[:len(message{})]} {
		t.Run(name, func(t *testing.T) {
			l, dial := serve(t)
			for range 5 * lobbySize {
				conn, err := dial(t.Context())
				require.NoError(t, err)
				_, _ = conn.Write(says)
			}
			_, _, err := ours.Dial(t.Context(), dial)
			require.NoError(t, err)
			require.Less(t, l.most.Load(), int64(3*lobbySize))
		})
	}
}

func TestADisplacedMemberGetsIn(t *testing.T) {
	_, dial := serve(t)
	dials := 0
	_, _, err := ours.Dial(t.Context(), func(ctx context.Context) (net.Conn, error) {
		conn, err := dial(ctx)
		if dials++; dials == 1 { // the member is paused here, until it is cut off
			for range lobbySize {
				_, _ = dial(ctx)
			}
			_, _ = conn.Read(make([]byte, 1))
		}
		return conn, err
	})
	require.NoError(t, err)
	require.Greater(t, dials, 1)
}

func TestACrowdOfMembersGetsIn(t *testing.T) {
	_, dial := serve(t)
	errs := make(chan error)
	for range 5 * lobbySize {
		go func() {
			_, _, err := ours.Dial(t.Context(), dial)
			errs <- err
		}()
	}
	for range 5 * lobbySize {
		require.NoError(t, <-errs)
	}
}
