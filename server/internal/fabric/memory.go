//go:build unix

package fabric

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

// A Region is a pinned buffer, and a [server.Memory].
type Region struct {
	Buf    []byte
	Access server.Access
	// Handle is the library's registration, if any.
	Handle unsafe.Pointer
	// Key is what peers need to reach Buf. Its storage is reused: append to it.
	Key []byte

	hub *Hub
	pin runtime.Pinner
}

// Register implements [server.Server]. Nothing is cached: each call registers
// afresh, so no registration can outlive its memory.
func (h *Hub) Register(buf []byte, access server.Access) (server.Memory, error) {
	if len(h.regions.free) == 0 {
		h.regions.add(&Region{hub: h})
	}
	r := h.regions.get()
	r.Buf, r.Access, r.Key = buf, access, r.Key[:0]
	r.pin.Pin(unsafe.SliceData(buf))
	if h.cfg.Register != nil {
		if err := h.cfg.Register(r); err != nil {
			r.free()
			return nil, err
		}
	}
	return r, nil
}

// AppendKey implements [server.Memory].
func (r *Region) AppendKey(dst []byte, c server.Conn) []byte {
	if c, ok := c.(interface{ base() *Peer }); !ok || c.base().hub != r.hub {
		return dst
	}
	return append(dst, r.Key...)
}

// Close implements [server.Memory].
func (r *Region) Close() {
	if r.Buf == nil {
		return
	}
	if r.hub.cfg.Deregister != nil {
		r.hub.cfg.Deregister(r)
	}
	r.free()
}

func (r *Region) free() {
	r.pin.Unpin()
	r.Buf, r.Handle = nil, nil
	r.hub.regions.put(r)
}

// Address returns the address of b, which is pinned or outside the Go heap.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Alloc returns n zero bytes outside the Go heap, aligned to a page.
func Alloc(n int) ([]byte, error) {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", n, err)
	}
	return mem, nil
}

// Free releases what [Alloc] returned.
func Free(mem []byte) error { return unix.Munmap(mem) }

// LockError explains a failure to register n bytes, whose usual cause is the
// limit on locked memory.
func LockError(n int, cause error) error {
	limit := "unlimited"
	var rl unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &rl); err != nil {
		limit = "unknown"
	} else if rl.Cur != unix.RLIM_INFINITY {
		limit = fmt.Sprint(rl.Cur>>10, " KiB")
	}
	return fmt.Errorf("cannot lock %d KiB more of memory for the device (`ulimit -l` is %s): %w", (n+1023)>>10, limit, cause)
}
