//go:build linux && amd64 && !race && !purego

package biased

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/internal/goroutine"
)

// The commands of membarrier(2).
const (
	privateExpedited         = 1 << 3
	registerPrivateExpedited = 1 << 4
)

var asked, registered atomic.Bool

// store may be passed by a later load, unless a barrier comes between them.
func store(p *atomic.Uint64, v uint64) { fastmem.Publish(p, v) }

// haveBarrier reports whether barrier may be called. Registering for it takes
// milliseconds, so the first call only starts that.
func haveBarrier() bool {
	if !asked.Load() && !asked.Swap(true) {
		go func() { registered.Store(goroutine.Block(unix.SYS_MEMBARRIER, registerPrivateExpedited, 0, 0) == 0) }()
	}
	return registered.Load()
}

// barrier has each running thread of the process pass a fence.
func barrier() {
	if _, _, errno := unix.RawSyscall(unix.SYS_MEMBARRIER, privateExpedited, 0, 0); errno != 0 {
		stopTheWorld()
	}
}

// stopTheWorld is a slow barrier, for when the kernel is short of memory or a
// seccomp filter has come since. No more seats are given.
func stopTheWorld() {
	registered.Store(false)
	runtime.ReadMemStats(new(runtime.MemStats))
}
