package shm

import (
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// attach copies between local and the memory of another process at address.
// The call is raw, since callers keep it short.
func attach(pid int, local []byte, address uint64, write bool) error {
	trap, name := uintptr(unix.SYS_PROCESS_VM_READV), "process_vm_readv"
	if write {
		trap, name = unix.SYS_PROCESS_VM_WRITEV, "process_vm_writev"
	}
	here := unix.Iovec{Base: &local[0]}
	here.SetLen(len(local))
	there := unix.RemoteIovec{Base: uintptr(address), Len: len(local)}
	n, _, errno := unix.RawSyscall6(trap, uintptr(pid), uintptr(unsafe.Pointer(&here)), 1, uintptr(unsafe.Pointer(&there)), 1, 0)
	if errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	if int(n) != len(local) {
		return os.NewSyscallError(name, io.ErrUnexpectedEOF)
	}
	return nil
}
