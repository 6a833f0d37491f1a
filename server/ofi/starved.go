//go:build ofi && linux && cgo

package ofi

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A provider on TCP reports nothing when it has no descriptor with which to accept
// a connection. It tries again at each poll, and tells the sender to wait. So the
// server watches for that state itself.
const (
	pollsPerLook = 256
	// starveTime is how long a connection waits for a descriptor to come free.
	starveTime = time.Second
)

// starvation is the state of that watch.
type starvation struct {
	polls  uint
	looked time.Time
	seen   bool // at the last look
}

// watchDescriptors shuts the connections that the provider has yet to make, if
// two looks in a row find no descriptor free. It is called at each poll.
func (s *ofiServer) watchDescriptors() {
	w := &s.starvation
	if w.polls++; w.polls%pollsPerLook != 0 || time.Since(w.looked) < starveTime {
		return
	}
	before := w.seen
	w.looked, w.seen = time.Now(), false
	for _, c := range s.conns {
		if c == nil || c.sent || c.Heard() {
			continue
		}
		if w.seen = noDescriptor(); !w.seen || !before {
			return
		}
		c.Peer.Shut(fmt.Errorf("ofi: connect to rank %d: %w", c.Rank(), errno(unix.EMFILE)))
	}
}

func noDescriptor() bool {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		unix.Close(fd)
	}
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
