package shm

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/server"
)

// A memory is a registered buffer. Its slot lets this process find it again
// when a peer asks for help with it.
type memory struct {
	srv     *shm
	slot    int
	buf     []byte
	segment *segment.Segment // held, if buf is library memory
}

// A location is where bytes lie in the peer's process: at an address and, unless
// segment is zero, at an offset in a segment that it has sent.
type location struct {
	address, segment, offset uint64
}

func (l location) plus(n uint64) location { return location{l.address + n, l.segment, l.offset + n} }

// keySize is the length of a key: a slot and a location.
const keySize = 32

func parseKey(key []byte) (slot uint64, at location, ok bool) {
	if len(key) != keySize {
		return 0, at, false
	}
	return le.Uint64(key), location{le.Uint64(key[8:]), le.Uint64(key[16:]), le.Uint64(key[24:])}, true
}

// Register implements [server.Server].
func (s *shm) Register(buf []byte, _ server.Access) (server.Memory, error) {
	if len(s.spare) == 0 {
		m := &memory{srv: s, slot: len(s.memories)}
		s.memories, s.spare = append(s.memories, m), append(s.spare, m)
	}
	m := s.spare[len(s.spare)-1]
	s.spare, m.buf, m.segment = s.spare[:len(s.spare)-1], buf, segment.Hold(buf)
	if m.segment == nil {
		s.promoter.note(buf)
	}
	return m, nil
}

// Close implements [server.Memory].
func (m *memory) Close() {
	m.segment.Release()
	m.buf, m.segment = nil, nil
	m.srv.spare = append(m.srv.spare, m)
}

// locate returns where the peer of c finds b, a part of m, and whether it can.
func (m *memory) locate(b []byte, c *conn) (location, bool) {
	at := location{address: uint64(segment.Address(b))}
	if m.segment != nil && c.export(m.segment) {
		at.segment, at.offset = m.segment.ID, at.address-uint64(segment.Address(m.segment.Mem))
	}
	return at, at.segment != 0 || c.theirs.attaches.Load() != 0
}

// AppendKey implements [server.Memory].
func (m *memory) AppendKey(dst []byte, to server.Conn) []byte {
	c, ok := to.(*conn)
	if !ok || c.cause != nil {
		return dst
	}
	at, ok := m.locate(m.buf, c)
	if !ok {
		return dst
	}
	for _, word := range [...]uint64{uint64(m.slot), at.address, at.segment, at.offset} {
		dst = le.AppendUint64(dst, word)
	}
	return dst
}

// segments is the library memory that the two ends of a connection share. Each
// tells the other of a segment on their socket: its ID and size, with its file,
// and later its ID alone, when it has been freed.
type segments struct {
	exported map[*segment.Segment]struct{}
	imported map[uint64]*mapping
}

// A mapping is a segment of the peer's.
type mapping struct {
	mem  []byte
	refs atomic.Int32
}

func (m *mapping) release() {
	if m.refs.Add(-1) == 0 {
		_ = unix.Munmap(m.mem) // it was mapped
	}
}

// export reports whether the peer has been sent s.
func (c *conn) export(s *segment.Segment) bool {
	if _, ok := c.exported[s]; ok {
		return true
	}
	for old := range c.exported {
		if old.Freed() && c.tell(old.ID, 0, nil) {
			delete(c.exported, old)
		}
	}
	if !c.tell(s.ID, len(s.Mem), unix.UnixRights(s.FD)) {
		return false
	}
	if c.exported == nil {
		c.exported = map[*segment.Segment]struct{}{}
	}
	c.exported[s] = struct{}{}
	return true
}

func (c *conn) tell(id uint64, size int, rights []byte) bool {
	note := le.AppendUint64(le.AppendUint64(nil, id), uint64(size))
	return unix.Sendmsg(c.sock, note, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) == nil
}

// mapping returns the peer's segment with an ID, or nil.
func (c *conn) mapping(id uint64) *mapping {
	if m := c.imported[id]; m != nil || id == 0 {
		return m
	}
	for more := true; more; {
		more = c.hear()
	}
	return c.imported[id]
}

// hear acts on one note from the peer, and reports whether there was one. A
// segment that cannot be mapped is reached as other memory is.
func (c *conn) hear() bool {
	note, rights := make([]byte, 16), make([]byte, unix.CmsgSpace(4))
	n, nrights, _, _, err := unix.Recvmsg(c.sock, note, rights, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil || n != len(note) {
		return false
	}
	id, size := le.Uint64(note), int(le.Uint64(note[8:]))
	if m := c.imported[id]; m != nil {
		delete(c.imported, id)
		m.release()
	}
	for _, fd := range parseRights(rights[:nrights]) {
		if mem, err := segment.Map(fd, size); err == nil {
			if c.imported == nil {
				c.imported = map[uint64]*mapping{}
			}
			c.imported[id] = &mapping{mem: mem}
			c.imported[id].refs.Store(1)
		}
		_ = unix.Close(fd)
	}
	return true
}

// view returns the n bytes at a location, if they are mapped here.
func (c *conn) view(at location, n int) (*mapping, []byte) {
	m := c.mapping(at.segment)
	if m == nil || at.offset > uint64(len(m.mem)) || uint64(n) > uint64(len(m.mem))-at.offset {
		return nil, nil
	}
	return m, m.mem[at.offset:][:n:n]
}

// Map implements [server.Mapper].
func (c *conn) Map(key []byte, n int) ([]byte, func()) {
	_, at, ok := parseKey(key)
	if !ok || c.cause != nil {
		return nil, nil
	}
	m, mem := c.view(at, n)
	if m == nil {
		return nil, nil
	}
	m.refs.Add(1)
	return mem, m.release
}

func (c *conn) dropSegments() {
	for _, m := range c.imported {
		m.release()
	}
	c.segments = segments{}
}
