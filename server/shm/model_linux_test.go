package shm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

// The model of the batons needs a number for each frame that can be outstanding.
// This fills the largest ring with the smallest frames, between two batons.
func TestFramesOutstandingHaveDistinctNumbers(t *testing.T) {
	ring := ringSize(2)
	mem := make([]byte, ringsAt+2*ring)
	headerAt(mem, batonsAt).word.Store(pack(0, 1<<batonSide, 0))
	var ends [2]*conn
	for side := range ends {
		ends[side] = &conn{srv: new(shm), side: uint16(side), mem: mem, home: make([]byte, page)}
		ends[side].lay(ring)
	}
	writer, reader := ends[0], ends[1]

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
