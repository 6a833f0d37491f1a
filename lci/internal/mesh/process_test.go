//go:build linux

package mesh_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/lci"
)

// A process whose environment has this variable is a rank that does as it is
// told on standard input, and answers each line with one.
const puppetVariable = "GOLCI_TEST_PUPPET"

func init() {
	if os.Getenv(puppetVariable) == "" {
		return
	}
	answer := func(text string, err error) {
		if err != nil {
			text = "error: " + strings.ReplaceAll(err.Error(), "\n", " ")
		}
		fmt.Println(text)
	}
	rt, err := lci.Open(context.Background())
	answer("ok", err)
	for in := bufio.NewScanner(os.Stdin); err == nil && in.Scan(); {
		answer(obey(rt, in.Text()))
	}
	os.Exit(0)
}

func obey(rt *lci.Runtime, line string) (string, error) {
	var verb string
	var peer, count int
	_, _ = fmt.Sscan(line, &verb, &peer, &count)
	ctx := context.Background()
	message := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 1000) }
	switch verb {
	case "send":
		for i := range count {
			if err := rt.Send(ctx, peer, 0, message(i)); err != nil {
				return "", err
			}
		}
	case "recv":
		for i := range count {
			got := message(i + 1)
			if _, err := rt.Recv(ctx, peer, 0, got); err != nil {
				return "", err
			}
			if !bytes.Equal(got, message(i)) {
				return "", errors.New("a damaged message")
			}
		}
	case "server": // that has carried messages both ways
		for _, p := range rt.Stats()[0].Peers {
			if p.Rank == peer && p.SentBytes > 0 && p.ReceivedBytes > 0 {
				return p.Server, nil
			}
		}
		return "none", nil
	case "exhaust": // the descriptors
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 100, Max: 100}); err != nil {
			return "", err
		}
		for err := error(nil); err == nil; {
			_, err = syscall.Dup(0)
		}
	}
	return "ok", nil
}

const peerTimeout = 4 * time.Second

// A puppet is the test's end of a rank.
type puppet struct {
	*os.Process
	t       *testing.T
	orders  io.Writer
	answers chan string
}

// start starts a rank behind each command prefix, and waits for them to open.
func start(t *testing.T, prefixes [][]string, env ...string) []*puppet {
	ranks := launch(t, prefixes, env...)
	for _, p := range ranks {
		require.Equal(t, "ok", p.answer())
	}
	return ranks
}

func launch(t *testing.T, prefixes [][]string, env ...string) (ranks []*puppet) {
	self, err := os.Executable()
	require.NoError(t, err)
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // a socket's path must be short
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	for rank, prefix := range prefixes {
		cmd := exectest.Command(t, append(slices.Clone(prefix), self)...)
		cmd.Env = append([]string{
			puppetVariable + "=1", "LCI_ROOT=" + filepath.Join(dir, "root"), "LCI_SECRET=test",
			fmt.Sprint("LCI_RANK=", rank), fmt.Sprint("LCI_SIZE=", len(prefixes)), fmt.Sprint("LCI_PEER_TIMEOUT=", peerTimeout),
		}, env...)
		cmd.Stderr = os.Stderr
		orders, err := cmd.StdinPipe()
		require.NoError(t, err)
		out := cmd.Pipe()
		require.NoError(t, cmd.Start())
		p := &puppet{cmd.Process, t, orders, make(chan string, 100)}
		go func() {
			defer close(p.answers)
			for lines := bufio.NewScanner(out); lines.Scan(); {
				p.answers <- lines.Text()
			}
		}()
		ranks = append(ranks, p)
	}
	return ranks
}

func (p *puppet) tell(order ...any) { fmt.Fprintln(p.orders, order...) }

func (p *puppet) answer() string {
	select {
	case text := <-p.answers:
		return text
	case <-time.After(time.Minute):
		return "no answer"
	}
}

func (p *puppet) ask(order ...any) string {
	p.tell(order...)
	return p.answer()
}

func (p *puppet) waits(d time.Duration) {
	p.t.Helper()
	select {
	case text := <-p.answers:
		require.FailNow(p.t, "the rank did not wait", text)
	case <-time.After(d):
	}
}

// pause returns when every thread of the rank has stopped.
func (p *puppet) pause() {
	require.NoError(p.t, p.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(p.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(p.t, err)
}

func (p *puppet) resume() { require.NoError(p.t, p.Signal(syscall.SIGCONT)) }

// talk passes a message each way between two ranks.
func talk(t *testing.T, ranks []*puppet, a, b int) {
	t.Helper()
	for range 2 {
		ranks[a].tell("send", b, 1)
		require.Equal(t, "ok", ranks[b].ask("recv", a, 1))
		require.Equal(t, "ok", ranks[a].answer())
		a, b = b, a
	}
}

func onEachServer(t *testing.T, size int, test func(t *testing.T, ranks []*puppet)) {
	for _, name := range []string{"shm", "tcp"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, make([][]string, size), "LCI_SERVERS="+name))
		})
	}
}

func TestFirstContactWaitsForAPausedRank(t *testing.T) {
	onEachServer(t, 2, func(t *testing.T, ranks []*puppet) {
		ranks[1].pause()
		ranks[0].tell("recv", 1, 1)
		ranks[0].waits(peerTimeout + time.Second)
		ranks[1].resume()
		require.Equal(t, "ok", ranks[1].ask("send", 0, 1))
		require.Equal(t, "ok", ranks[0].answer())
	})
}

func TestDeathIsAHangUp(t *testing.T) {
	onEachServer(t, 4, func(t *testing.T, ranks []*puppet) {
		// Rank 1 is linked with rank 0, rank 2 in the handshake, rank 3 not yet dialling.
		talk(t, ranks, 0, 1)
		ranks[0].pause()
		ranks[1].tell("recv", 0, 1)
		ranks[2].tell("recv", 0, 1)
		ranks[2].waits(50 * time.Millisecond)
		require.NoError(t, ranks[0].Kill())
		ranks[3].tell("recv", 0, 1)
		for _, p := range ranks[1:] {
			require.Regexp(t, "rank 0.*ended or hung up", p.answer())
		}
		talk(t, ranks, 2, 3)
	})
}

func TestNoDescriptorsIsAnErrorOnEitherSide(t *testing.T) {
	onEachServer(t, 4, func(t *testing.T, ranks []*puppet) {
		// A listener takes its spare descriptor in the background, before it answers.
		ranks[3].tell("send", 1, 1)
		require.Equal(t, "ok", ranks[1].ask("recv", lci.AnyRank, 1))
		require.Equal(t, "ok", ranks[1].ask("exhaust"))
		require.Regexp(t, "rank 0.*ulimit -n", ranks[1].ask("recv", 0, 1))
		require.Regexp(t, "rank 1.*ulimit -n", ranks[2].ask("recv", 1, 1))
	})
}
