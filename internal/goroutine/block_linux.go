package goroutine

import (
	"syscall"
	_ "unsafe" // for linkname
)

// The runtime keeps these available to other packages (go.dev/issue/67401).

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// Block makes a system call that is known to wait. It hands the processor on at
// once: after an ordinary call, the timers and network poller of a program with
// GOMAXPROCS=1 stand still for up to 20 ms. An address must be on the heap, and
// kept alive by the caller.
//
//go:nosplit
//go:norace
func Block(trap, a1, a2, a3 uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(trap, a1, a2, a3, 0, 0, 0)
	exitsyscall()
	return errno
}
