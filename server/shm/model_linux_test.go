package shm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

// ends returns both ends of a connection in a job of a size, on ordinary memory.
func ends(size int) (a, b *conn) {
	ring := ringSize(size)
	mem := make([]byte, ringsAt+2*ring)
	headerAt(mem, batonsAt).word.Store(pack(0, 1<<batonSide, 0))
	end := func(side uint16) *conn {
		c := &conn{srv: new(shm), side: side, mem: mem, home: make([]byte, page), sock: -1, pid: os.Getpid()}
		c.lay(ring)
		c.mine.parked.Store(0)
		c.mine.attaches.Store(1)
		return c
	}
	return end(0), end(1)
}

// The model of the batons needs a number for each frame that can be outstanding.
// This fills the largest ring with the smallest frames, between two batons.
func TestFramesOutstandingHaveDistinctNumbers(t *testing.T) {
	writer, reader := ends(2)

	var ev server.Events
	sent := uint64(0)
	for writer.Send(0, sent, nil) {
		sent++
	}
	require.True(t, reader.Send(0, 0, nil))
	writer.poll(&ev, pollFrames)
	require.True(t, writer.Send(0, sent, nil), "it holds the reader's baton")

	for next := uint64(0); next <= sent; {
		ev.Reset()
		reader.poll(&ev, pollFrames)
		require.NotEmpty(t, ev.Frames)
		for _, f := range ev.Frames {
			require.Equal(t, next, f.Tag)
			next++
		}
	}
}

// A writer that does not flush looks at the reader's parking with no fence, so
// each side can miss the other.
func TestFrameSentWhileParkingIsFound(t *testing.T) {
	for name, look := range map[string]func(*shm){
		"before a sleep": func(s *shm) { require.False(t, s.Arm(new(server.Sleep))) },
		"while polling": func(s *shm) {
			for len(s.settling) > 0 {
				s.tidy()
			}
		},
	} {
		writer, reader := ends(2)
		s := reader.srv
		s.bell = bellAt(reader.home)
		require.True(t, s.park(reader))
		writer.pass(0, 0, nil)
		look(s)
		require.True(t, reader.hot, name)
	}
}
