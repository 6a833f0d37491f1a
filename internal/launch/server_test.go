package launch

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// connect returns a function that sends any request that is not empty, and then
// reads one reply.
func connect(t *testing.T, s *server, rank int) func(string) string {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go s.serve(rank, far)
	in := bufio.NewReader(near)
	return func(request string) string {
		if request != "" {
			tell(near, request)
		}
		reply, err := in.ReadString('\n')
		require.NoError(t, err)
		return reply
	}
}

func TestBarrierCountsRankThatEndedInIt(t *testing.T) {
	s := newServer(2)
	zero, one := connect(t, s, 0), connect(t, s, 1)
	assert.Contains(t, one("cmd=barrier_in\ncmd=get key=lcirun-absent"), "value=rank+0\n")
	s.ended(1)
	assert.Contains(t, zero("cmd=barrier_in"), "barrier_out rc=0")
	assert.Contains(t, one(""), "barrier_out rc=0")
	assert.Contains(t, zero("cmd=barrier_in"), "barrier_failed")
}

func TestServerRefusals(t *testing.T) {
	ask := connect(t, newServer(1), 0)
	for _, request := range []string{
		"cmd=init pmi_version=2", "cmd=put value=v", "cmd=put key=k value=" + strings.Repeat("v", maxValue+1),
		"cmd=get key=k", "cmd=publish_name", "hello",
	} {
		assert.Contains(t, ask(request), "rc=-1", request)
	}
}

type script struct {
	io.Reader
	io.Writer
	io.Closer
}

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=k value=v\ncmd=barrier_in\ncmd=get key=k\ncmd=finalize\n")
	f.Add("cmd=abort exitcode=-1 message=%\ncmd=abort\n=\n")
	f.Fuzz(func(t *testing.T, requests string) {
		var replies strings.Builder
		newServer(2).serve(0, script{strings.NewReader(requests), &replies, io.NopCloser(nil)})
		for line := range strings.Lines(replies.String()) {
			assert.True(t, strings.HasPrefix(line, "cmd="), line)
		}
	})
}
