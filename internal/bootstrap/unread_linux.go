package bootstrap

import (
	"time"

	"golang.org/x/sys/unix"
)

// awaitRead waits until the other end of a Unix socket has read all that was
// written to it, or has hung up.
func awaitRead(conn socket) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		if domain, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN); domain != unix.AF_UNIX {
			return
		}
		for {
			if n, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ); err != nil || n == 0 {
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
}
