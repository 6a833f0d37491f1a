//go:build linux

package fabrictest

import (
	"log/slog"
	"net"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/server"
)

// childVar marks a process that [Child] has started.
const childVar = "FABRICTEST_CHILD"

// IsChild reports whether [Child] started this process.
func IsChild() bool { return os.Getenv(childVar) != "" }

// Child returns a command that runs only the calling test or benchmark again.
func Child(t testing.TB) *exectest.Cmd {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	args := []string{"-test.run", pattern}
	if _, ok := t.(*testing.B); ok {
		args = []string{"-test.run", "^$", "-test.bench", pattern, "-test.benchtime", "1x"}
	}
	cmd := exectest.Command(t, append([]string{"/proc/self/exe"}, args...)...)
	cmd.Env = append(cmd.Env, childVar+"=1")
	return cmd
}

// Options returns the options of one rank in a job on this host.
func Options(rank, size int) server.Options {
	return server.Options{
		Rank: rank, Size: size, Job: [16]byte{1, 2, 3}, OneHost: true,
		AllowNIC: func(string) bool { return true }, Logger: slog.New(slog.DiscardHandler),
	}
}

// The heads of the frames between a test and its peer.
const (
	headEcho  = iota // comes back
	headOffer        // has the peer offer its block: by a key in the answer, or by a Send under the tag
	headQuit
)

const blockSize = 2 << 20

// A side is one of two linked processes.
type side struct {
	t      testing.TB
	server server.Server
	conn   server.Conn
	sock   net.Conn
	ev     server.Events

	child *exectest.Cmd // nil in the child
}

// link starts a child process that runs the same test, and returns a side in
// each of the two.
func link(t testing.TB, driver server.Driver) *side {
	s, rank := &side{t: t}, 0
	var file *os.File
	if IsChild() {
		rank, file = 1, os.NewFile(3, "link")
	} else {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		file = os.NewFile(uintptr(fds[0]), "link")
		s.start(os.NewFile(uintptr(fds[1]), "link"))
	}
	sock, err := net.FileConn(file)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	s.sock = sock
	t.Cleanup(func() { sock.Close() })

	s.server, err = driver.Open(Options(rank, 2))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.server.Close()) })
	s.conn, err = s.server.Link(t.Context(), 1-rank, sock)
	require.NoError(t, err)
	s.conn.Start()
	return s
}

func (s *side) start(sock *os.File) {
	defer sock.Close()
	s.child = Child(s.t)
	s.child.ExtraFiles = []*os.File{sock}
	require.NoError(s.t, s.child.Start())
	s.t.Cleanup(func() {
		if s.child.ProcessState == nil {
			defer time.AfterFunc(patience, func() { _ = s.child.Process.Kill() }).Stop()
			if s.t.Failed() {
				_ = s.child.Process.Kill()
			}
			require.NoError(s.t, s.child.Wait(), "the peer said:\n%s", s.child.Wrote())
		}
	})
}

const patience = time.Minute

// until polls, and then calls done, until that reports true.
func (s *side) until(what string, done func(*server.Events) bool) {
	var start time.Time // the clock stays out of short waits, which are timed
	for i := 1; ; i++ {
		s.ev.Reset()
		s.server.Poll(&s.ev)
		if done(&s.ev) {
			return
		}
		if i == 1024 {
			start = time.Now()
		} else if i%1024 == 0 && time.Since(start) > patience {
			s.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// send sends a frame for which there is room.
func (s *side) send(head uint32, tag uint64, body []byte) {
	if !s.conn.Send(head, tag, body) {
		s.t.Fatal("an idle connection refused a frame")
	}
	s.server.Flush()
}

// dieBetweenCalls has the child kill itself when it is not inside the library.
const dieBetweenCalls = unix.SIGUSR2

// kill kills the child. libfabric's shm provider holds spin locks in its peers'
// memory, so no server survives a death within one of its calls.
func (s *side) kill() {
	if os.Getenv("FI_PROVIDER") == "shm" {
		s.signal(dieBetweenCalls)
	} else {
		s.signal(unix.SIGKILL)
	}
}

// serve is all that the child does.
func (s *side) serve() {
	block := make([]byte, blockSize)
	var refused []server.Frame
	die := make(chan os.Signal, 1)
	signal.Notify(die, dieBetweenCalls)
	s.until("the test to end", func(ev *server.Events) (quit bool) {
		if len(die) > 0 {
			_ = unix.Kill(os.Getpid(), unix.SIGKILL) // it does not return
		}
		for len(refused) > 0 && s.conn.Send(headEcho, refused[0].Tag, refused[0].Body) {
			refused = refused[1:]
		}
		for _, f := range ev.Frames {
			switch {
			case f.Head == headQuit:
				quit = true
			case f.Head == headOffer:
				s.offer(block, f.Tag)
			case len(refused) > 0 || !s.conn.Send(headEcho, f.Tag, f.Body):
				f.Body = append([]byte(nil), f.Body...)
				refused = append(refused, f)
			}
		}
		if len(ev.Frames) > 0 {
			s.server.Flush()
		}
		return quit
	})
	s.sock.Close()
}

func (s *side) offer(block []byte, token uint64) {
	memory, err := s.server.Register(block, server.RemoteRead)
	require.NoError(s.t, err)
	s.send(headOffer, token, memory.AppendKey(nil, s.conn))
	if s.conn.Caps().Bulk == server.Tokens {
		require.True(s.t, s.conn.Transfer(&server.Transfer{Op: server.Send, Local: block, Memory: memory, Token: token}))
	}
}

// quit ends the child. Closing need not deliver a frame, so it polls until the
// child has hung up.
func (s *side) quit() {
	s.send(headQuit, 0, nil)
	var gone atomic.Bool
	go func() {
		_, _ = s.sock.Read(make([]byte, 1))
		gone.Store(true)
	}()
	s.until("the peer to hang up", func(*server.Events) bool { return gone.Load() })
}
