package await

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// yieldThread offers the core to another process. The call is raw so that the
// goroutine keeps its place in Go's scheduler.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// The runtime keeps these two available to other packages (go.dev/issue/67401).

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// block waits for fds, which like limit are on the heap. It hands the processor
// on at once: after an ordinary system call, the timers and network poller of a
// program with GOMAXPROCS=1 stand still for up to 20 ms. Waiting in that poller
// instead would answer a preemption later beside a compute loop.
//
//go:nosplit
//go:norace
func block(fds []unix.PollFd, limit *unix.Timespec) {
	first, n, timeout := uintptr(unsafe.Pointer(unsafe.SliceData(fds))), uintptr(len(fds)), uintptr(unsafe.Pointer(limit))
	entersyscallblock()
	_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, first, n, timeout, 0, 0, 0) // any return ends the sleep
	exitsyscall()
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
