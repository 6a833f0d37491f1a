package await

import "golang.org/x/sys/unix"

// yieldThread offers the core to another process. The call is raw because it
// keeps its place in the Go scheduler.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
