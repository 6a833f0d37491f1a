package bootstrap

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/auth"
)

// A tape is a connection that plays and records bytes.
type tape struct {
	net.Conn
	play   io.Reader
	record bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)          { return t.play.Read(p) }
func (t *tape) Write(p []byte) (int, error)         { return t.record.Write(p) }
func (*tape) Close() error                          { return nil }
func (*tape) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }

func seal(from side, notes ...note) []byte {
	conn := new(tape)
	c := newChannel(conn, auth.Key{1}, from)
	c.send(notes...)
	c.close()
	return conn.record.Bytes()
}

func unseal(b []byte) (notes []note) {
	c := newChannel(&tape{play: bytes.NewReader(b)}, auth.Key{1}, rootSide)
	for n, err := c.receive(); err == nil; n, err = c.receive() {
		notes = append(notes, n)
	}
	return notes
}

func TestChannelRefusesChanges(t *testing.T) {
	n := note{noteValue, -3, "key", "value"}
	one := seal(rankSide, n)
	two := seal(rankSide, n, n)
	require.Equal(t, []note{n, n}, unseal(two))
	for bit := range 8 * len(one) {
		changed := slices.Clone(two)
		changed[bit/8] ^= 1 << (bit % 8)
		assert.Empty(t, unseal(changed), "bit %d", bit)
	}
	assert.Empty(t, unseal(two[len(one):]), "after a lost note")
	assert.Empty(t, unseal(seal(rootSide, n)), "reflected")
	assert.Len(t, unseal(slices.Concat(one, one)), 1, "repeated")
}

func FuzzNote(f *testing.F) {
	f.Add(note{noteValue, 3, "key", "value"}.append(nil))
	f.Add([]byte{byte(noteGet), 0, 0, 0, 0, 9, 'k'})
	f.Fuzz(func(t *testing.T, b []byte) {
		if n, err := parseNote(b); err == nil {
			assert.Equal(t, b, n.append(nil))
		}
		assert.Empty(t, unseal(b))
	})
}

const greeting = "cmd=response_to_init rc=0\ncmd=maxes vallen_max=64\ncmd=my_kvsname kvsname=k\n"

// lookUp joins a launcher that sends replies, and looks a value up.
func lookUp(t *testing.T, replies string) ([]byte, error) {
	s := &session{connect: func() (*link, error) { return newWire(&tape{play: strings.NewReader(replies)}).handshake(0, 2) }}
	j, err := s.join(t.Context(), Options{})
	if err != nil {
		return nil, err
	}
	defer j.Close()
	if err := j.Fence(t.Context()); err != nil {
		return nil, err
	}
	return j.Get(t.Context(), 1, "key")
}

func TestWireReplies(t *testing.T) {
	const fenced = greeting + "cmd=barrier_out\n"
	value, err := lookUp(t, fenced+"cmd=get_result value=eaGk\n")
	require.NoError(t, err)
	assert.Equal(t, "hi", string(value))

	for _, c := range []struct{ replies, problem string }{
		{"", "hung up"},
		{"cmd=response_to_init rc=-1\n", "error code -1"},
		{"cmd=maxes\n", `"maxes" in place of "response_to_init"`},
		{"cmd=response_to_init\ncmd=maxes vallen_max=1\n", "only 1 bytes"},
		{"HTTP/1.1 400 Bad Request\n", "no command"},
		{greeting + "cmd=a\ncmd=b\n", "unasked"},
		{fenced + "cmd=get_result rc=-1 msg=key_not_found\n", "key_not_found"},
		{fenced + "cmd=get_result value=mcut\n", "damaged"},
		{fenced + "cmd=get_result value=" + strings.Repeat("e", 5000), "longer than"},
		{fenced + strings.Repeat("cmd=get_result value=m"+strings.Repeat("A", 31)+"\n", 500), "damaged"},
	} {
		_, err := lookUp(t, c.replies)
		assert.ErrorContains(t, err, c.problem)
	}
}

func FuzzWire(f *testing.F) {
	f.Add(greeting + "cmd=barrier_out\ncmd=get_result rc=0 value=eaGk\ncmd=finalize_ack\n")
	f.Add(greeting + "cmd=barrier_failed rc=-1 msg=a+b%zz\n")
	f.Fuzz(func(t *testing.T, replies string) {
		value, _ := lookUp(t, replies)
		assert.LessOrEqual(t, len(value), 2*MaxValue)
	})
}

func TestListenAddress(t *testing.T) {
	for root, want := range map[string]string{
		"127.0.0.1:7": "127.0.0.1:7", "[::1]:7": "[::1]:7", "localhost:7": "localhost:7",
		"/run/a:7": "/run/a:7", "job-0.job:7": ":7",
	} {
		got, _ := listenAddress(Options{Root: root})
		assert.Equal(t, want, got)
	}
}

func TestNameRanks(t *testing.T) {
	assert.Empty(t, NameRanks(4, func(int) bool { return false }))
	assert.Equal(t, "rank 2", NameRanks(4, func(r int) bool { return r == 2 }))
	assert.Equal(t, "ranks 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 and 84 more",
		NameRanks(100, func(int) bool { return true }))
}

func TestNameLost(t *testing.T) {
	is := func(ranks ...int) func(int) bool { return func(r int) bool { return slices.Contains(ranks, r) } }
	assert.Empty(t, NameLost(3, is(2), is(0)))
	assert.Equal(t, "rank 0 ended without arriving", NameLost(3, is(0), is(0, 1)))
	assert.Equal(t, "rank 0 ended without arriving, and rank 2 after arriving", NameLost(3, is(0, 2), is(0)))
}
