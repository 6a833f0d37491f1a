//go:build !linux

package settings

import "golang.org/x/sys/unix"

// PhysicalMemory returns the host's memory in bytes, or 0 if that is unknown.
func PhysicalMemory() int64 {
	n, _ := unix.SysctlUint64("hw.memsize")
	return int64(n)
}
