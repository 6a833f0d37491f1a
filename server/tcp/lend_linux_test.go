//go:build !purego

package tcp

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

// lendTo starts a lent transfer between two servers, and returns its two ends
// once all of it is in the kernel and none has been read.
func lendTo(t *testing.T, data, place []byte) (from, to *conn) {
	from, far := link(t, open(t), 1)
	c, err := open(t).Link(t.Context(), 0, far)
	require.NoError(t, err)
	to = c.(*conn)
	to.Start()
	require.NoError(t, unix.SetsockoptInt(from.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4*len(data)))
	require.True(t, to.Transfer(&server.Transfer{Op: server.Receive, Token: 7, Local: place}))
	require.True(t, from.Transfer(&server.Transfer{Op: server.Send, Token: 7, Local: data}))
	ev := pollUntil(t, from.server, func(*server.Events) bool { return len(from.loans) > 0 })
	require.Empty(t, ev.Done, "its pages are in use")
	return from, to
}

func isDone(ev *server.Events) bool { return len(ev.Done) > 0 }

func TestReceiptPrecedesLaterFrames(t *testing.T) {
	from, to := lendTo(t, make([]byte, lendFrom), make([]byte, lendFrom))
	require.NoError(t, pollUntil(t, to.server, isDone).Done[0].Err)
	require.Empty(t, to.receipts, "it is behind nothing that is sent from now on")
	to.server.Flush()
	require.NoError(t, pollUntil(t, from.server, isDone).Done[0].Err)
}

func TestRecalledLoanIsNeverReceived(t *testing.T) {
	data := make([]byte, lendFrom)
	from, to := lendTo(t, data, make([]byte, lendFrom))
	held, err := unix.Dup(from.fd) // as a thread that polls the socket holds it
	require.NoError(t, err)
	defer unix.Close(held)
	from.Shut(errors.New("out of time"))
	require.Error(t, pollUntil(t, from.server, isDone).Done[0].Err)
	data[0] = 1
	require.Error(t, pollUntil(t, to.server, isDone).Done[0].Err)
}
