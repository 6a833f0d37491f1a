//go:build ofi && linux && cgo

package ofi

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A provider on TCP reports nothing when it has no descriptor with which to accept
// a connection. It tries again at each poll, and tells the sender to wait. So the
// server watches for that state itself. A failure to connect is reported.
const pollsPerLook = 256

// starveTime is how long a connection waits for a descriptor to come free. Tests
// shorten it.
var starveTime = time.Second

// starvation is the state of that watch.
type starvation struct {
	polls    uint
	looked   time.Time
	starved  bool // at every look since then
	searched bool // for the listener
	listener int  // the provider's, or -1
}

// watchDescriptors shuts the connections that the provider has yet to make, if
// one has waited to be accepted for starveTime with no descriptor free. Nothing
// shows whose it is. It is called at each poll.
func (s *ofiServer) watchDescriptors() {
	w := &s.starvation
	if w.polls++; w.polls%pollsPerLook != 0 {
		return
	}
	due := time.Since(w.looked) >= starveTime
	if !due && !w.starved {
		return
	}
	before := w.starved
	w.starved = slices.ContainsFunc(s.conns, (*conn).unmade) && noDescriptor() && s.knocked()
	if !due {
		return
	}
	w.looked = time.Now()
	if !before || !w.starved {
		return
	}
	for _, c := range s.conns {
		if c.unmade() {
			c.Peer.Shut(fmt.Errorf("ofi: connect to rank %d: %w", c.Rank(), errno(unix.EMFILE)))
		}
	}
}

// unmade reports whether c, which may be nil, has carried no packet.
func (c *conn) unmade() bool { return c != nil && !c.sent && !c.Heard() }

// knocked reports whether a connection may be waiting at the provider's listener.
func (s *ofiServer) knocked() bool {
	if s.stopped() {
		return false
	}
	w := &s.starvation
	if !w.searched {
		w.searched, w.listener = true, findListener(s.name)
	}
	if w.listener < 0 {
		return true
	}
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.listener), Events: unix.POLLIN}}, 0)
	return n > 0
}

// findListener returns the descriptor that listens at a raw socket address, or
// -1. It opens none.
func findListener(addr []byte) int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return -1
	}
	for fd := range int(min(limit.Cur, 1<<20)) {
		if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens != 1 {
			continue
		}
		var name [unix.SizeofSockaddrAny]byte
		size := uint32(len(name))
		_, _, errno := unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&size)))
		if errno == 0 && bytes.Equal(name[:min(int(size), len(name))], addr) {
			return fd
		}
	}
	return -1
}

func noDescriptor() bool {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		unix.Close(fd)
	}
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
