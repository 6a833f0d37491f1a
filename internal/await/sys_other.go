//go:build !linux

package await

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func yieldThread() {}

func block(fds []unix.PollFd, limit *unix.Timespec) {
	ms := -1
	if limit != nil {
		ms = int((time.Duration(limit.Nano()) + time.Millisecond - 1) / time.Millisecond)
	}
	_, _ = unix.Poll(fds, ms) // any return ends the sleep
}

// A bell is a pipe. It is written once a sleep at most, so it never fills.
type bell struct{ r, w *os.File }

func newBell() *bell {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	return &bell{r, w}
}

func (b *bell) fd() int  { return int(b.r.Fd()) }
func (b *bell) ring()    { _, _ = b.w.Write([]byte{1}) }
func (b *bell) silence() { _, _ = b.r.Read(make([]byte, 64)) }
func (b *bell) close()   { _, _ = b.r.Close(), b.w.Close() }
