package shm

import (
	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/segment"
)

const (
	hugePage = 2 << 20
	// promoteAfter is how many bytes must move through a huge page's worth of
	// addresses before that has cost more than making it one page does.
	promoteAfter = 16 << 20
)

// A promoter asks the kernel for huge pages under the buffers that are
// transferred again and again. Cross-memory attach looks up and pins each page
// that it touches, which with small ones takes as long as the copy.
type promoter [64]struct {
	start uintptr
	moved int
}

func (p *promoter) note(buf []byte) {
	from := segment.Address(buf)
	end := from + uintptr(len(buf))
	for start := from &^ (hugePage - 1); start < end && len(buf) <= len(p)*hugePage; start += hugePage {
		use := &p[start/hugePage%uintptr(len(p))]
		if use.start != start {
			use.start, use.moved = start, 0
		}
		before := use.moved
		if use.moved += int(min(end, start+hugePage) - max(from, start)); before < promoteAfter && use.moved >= promoteAfter {
			go promote(start)
		}
	}
}

// promote is only advice: it changes no contents, and fails harmlessly where the
// range is gone or is not Go's, or the process has turned huge pages off.
func promote(start uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, hugePage, unix.MADV_COLLAPSE)
}
