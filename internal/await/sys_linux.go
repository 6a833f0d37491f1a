package await

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/goroutine"
)

// yieldThread offers the core to another process. The call is raw so that the
// goroutine keeps its place in Go's scheduler.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// block waits for fds, which like limit are on the heap. Waiting in Go's network
// poller instead would answer a preemption later beside a compute loop.
func block(fds []unix.PollFd, limit *unix.Timespec) {
	first, timeout := uintptr(unsafe.Pointer(unsafe.SliceData(fds))), uintptr(unsafe.Pointer(limit))
	_ = goroutine.Block(unix.SYS_PPOLL, first, uintptr(len(fds)), timeout) // any return ends the sleep
	runtime.KeepAlive(fds)
	runtime.KeepAlive(limit)
}

// A bell is an eventfd. Neither call on it can fail in a way that matters: it
// is readable after ring, and not after silence.
type bell struct{ event int }

func newBell() *bell {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	return &bell{fd}
}

func (b *bell) fd() int  { return b.event }
func (b *bell) ring()    { _, _ = unix.Write(b.event, []byte{0: 1, 7: 0}) }
func (b *bell) silence() { _, _ = unix.Read(b.event, make([]byte, 8)) }
func (b *bell) close()   { _ = unix.Close(b.event) }
