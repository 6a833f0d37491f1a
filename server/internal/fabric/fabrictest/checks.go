//go:build linux

package fabrictest

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/dl/dltest"
	"github.com/golci/golci/server"
)

// Run runs each check as a subtest of t. library is the name of the file that
// driver loads. Each check runs the test binary again, so nothing may load the
// library before Run.
func Run(t *testing.T, driver server.Driver, library string) {
	t.Run("MissingLibrary", func(t *testing.T) { checkMissingLibrary(t, driver, library) })
	for _, c := range []struct {
		name  string
		check func(*side)
	}{
		{"Signals", checkSignals},
		{"PausedPeer", checkPausedPeer},
		{"KilledPeer", checkKilledPeer},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !IsChild() {
				c.check(link(t, driver))
				return
			}
			require.False(t, dltest.Loaded(t, library), "the library is loaded before a server is opened")
			link(t, driver).serve()
			require.True(t, dltest.Loaded(t, library))
			dltest.CheckSignals(t)
		})
	}
}

// checkMissingLibrary hides the library behind an empty file.
func checkMissingLibrary(t *testing.T, driver server.Driver, library string) {
	if IsChild() {
		_, err := driver.Open(Options(0, 2))
		require.ErrorContains(t, err, library)
		return
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, library), nil, 0o644))
	child := Child(t)
	child.Env = append(child.Env, "LD_LIBRARY_PATH="+dir)
	child.Must()
}

// checkSignals also sees that a recovered fault leaves the connection working.
func checkSignals(s *side) {
	s.pingPong(nil)
	dltest.CheckSignals(s.t)
	s.pingPong(nil)
	s.quit()
}

func (s *side) pingPong(body []byte) {
	s.send(headEcho, 0, body)
	s.until("an echo", func(ev *server.Events) bool { return len(ev.Frames) > 0 })
}

// floodFrames is more full frames than a receiver's queues hold.
const floodFrames = 1500

// A flood sends numbered frames, and checks their echoes.
type flood struct {
	*side
	body         []byte
	sent, echoed uint64
}

func (s *side) newFlood() *flood { return &flood{side: s, body: make([]byte, s.conn.Caps().MaxFrame)} }

func (f *flood) step(ev *server.Events) (done bool) {
	require.Empty(f.t, ev.Down)
	for _, frame := range ev.Frames {
		require.Equal(f.t, f.echoed, frame.Tag)
		f.echoed++
	}
	for f.sent < floodFrames && f.conn.Send(headEcho, f.sent, f.body) {
		f.sent++
	}
	return f.echoed == floodFrames
}

// last floods for a while. A server that blocks never returns from it.
func (f *flood) last(d time.Duration) {
	end := time.Now().Add(d)
	f.until("time to pass", func(ev *server.Events) bool { return f.step(ev) || time.Now().After(end) })
}

func (s *side) signal(sig syscall.Signal) { require.NoError(s.t, s.child.Process.Signal(sig)) }

func checkPausedPeer(s *side) {
	s.pingPong(nil)
	s.signal(syscall.SIGSTOP)
	f := s.newFlood()
	f.last(time.Second)
	s.signal(syscall.SIGCONT)
	f.until("every echo", f.step)
	s.quit()
}

// checkKilledPeer kills a peer whose transfer is under way, and goes on sending
// before it tells the server.
func checkKilledPeer(s *side) {
	block := make([]byte, blockSize)
	memory, err := s.server.Register(block, server.LocalWrite)
	require.NoError(s.t, err)
	transfer := server.Transfer{Op: server.Receive, Local: block, Memory: memory, Token: 7}
	open := 0
	begin := func() {
		require.True(s.t, s.conn.Transfer(&transfer))
		transfer.ID++
		transfer.Token++
		open++
	}
	bulk := s.conn.Caps().Bulk
	if bulk == server.Tokens {
		begin()
	}
	s.send(headOffer, 7, nil)
	s.until("an offer", func(ev *server.Events) bool {
		open -= len(ev.Done)
		if len(ev.Frames) > 0 && bulk == server.RMA {
			transfer.Op, transfer.Key = server.Read, append([]byte(nil), ev.Frames[0].Body...)
			begin()
		}
		return len(ev.Frames) > 0
	})
	s.server.Flush()
	s.kill()
	require.Error(s.t, s.child.Wait())
	if bulk != server.NoBulk {
		begin() // this one cannot succeed
	}

	var down, last error
	body, tell := make([]byte, s.conn.Caps().MaxFrame), time.Now().Add(300*time.Millisecond)
	s.until("a Down", func(ev *server.Events) bool {
		for _, d := range ev.Done {
			if open--; d.ID == transfer.ID-1 {
				last = d.Err
			}
		}
		if len(ev.Down) > 0 {
			down = ev.Down[0].Err
			return true
		}
		s.conn.Send(headEcho, 0, body)
		if time.Now().After(tell) {
			s.conn.Shut(server.ErrHangUp)
		}
		return false
	})
	require.Error(s.t, down)
	require.Zero(s.t, open, "transfers are open after the Down")
	require.Equal(s.t, bulk != server.NoBulk, last != nil, "the last transfer ended with %v", last)
}

// PingPong measures the one-way time of a frame between two processes.
func PingPong(b *testing.B, driver server.Driver) {
	for _, size := range []int{8, 4096} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := link(b, driver)
			if IsChild() {
				s.serve()
				return
			}
			body := make([]byte, size)
			for b.Loop() {
				s.pingPong(body)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/op")
			s.quit()
		})
	}
}
