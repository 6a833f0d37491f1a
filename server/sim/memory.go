package sim

import (
	"encoding/binary"
	"reflect"
	"sync/atomic"

	"github.com/golci/golci/server"
)

// A memory is a [server.Memory].
type memory struct {
	endpoint     *endpoint
	id           key
	buf          []byte
	access       server.Access
	noKey, noMap bool

	// Only the server's caller uses these.
	users  int // open local transfers
	closed bool
}

// A key names a memory among those of one endpoint. On the wire it also names
// the connection that it was made for.
type key uint64

const keySize = 20

func (e *endpoint) Register(buf []byte, access server.Access) (server.Memory, error) {
	e.enter()
	defer e.leave()
	if len(buf) == 0 {
		misuse("an empty buffer was registered")
	}
	if e.dice.roll(e.faults.FailRegister) {
		return nil, ErrInjected
	}
	e.lastKey++
	m := &memory{endpoint: e, id: e.lastKey, buf: buf, access: access,
		noKey: e.dice.roll(e.faults.NoKey), noMap: e.dice.roll(e.faults.NoMap)}
	e.port.network.job.registered.Add(1)
	e.port.network.job.registrations.Add(1)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.memory[m.id] = m
	return m, nil
}

func (m *memory) contains(b []byte) bool {
	offset := reflect.ValueOf(&b[0]).Pointer() - reflect.ValueOf(&m.buf[0]).Pointer()
	return len(b) <= len(m.buf) && offset <= uintptr(len(m.buf)-len(b))
}

func (m *memory) AppendKey(dst []byte, public server.Conn) []byte {
	e := m.endpoint
	e.enter()
	defer e.leave()
	c, _ := public.(*conn)
	if mapped, ok := public.(mapper); ok {
		c = mapped.conn
	}
	switch {
	case m.closed:
		misuse("a key was asked of closed Memory")
	case c == nil || c.endpoint != e || e.link.Bulk != server.RMA:
		misuse("a key was asked for a Conn of another server, or without RMA")
	case m.noKey:
		return dst
	}
	return binary.LittleEndian.AppendUint64(c.appendName(dst), uint64(m.id))
}

func (c *conn) appendName(dst []byte) []byte {
	p := c.endpoint.port
	for _, n := range [...]int{p.device, p.network.rank, c.peer} {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	}
	return dst
}

func (c *conn) parseKey(b []byte) key {
	var buf [keySize]byte
	name := c.far.appendName(buf[:0])
	if len(b) != keySize || string(b[:len(name)]) != string(name) {
		misuse("a key of %d bytes was not made for this connection", len(b))
	}
	return key(binary.LittleEndian.Uint64(b[len(name):]))
}

func (m *memory) Close() {
	e := m.endpoint
	e.enter()
	defer e.leave()
	if m.closed || m.users > 0 {
		misuse("Memory was closed twice, or under a local transfer")
	}
	m.closed = true
	e.port.network.job.registered.Add(-1)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.memory, m.id)
}

// access copies the bytes between from and t.copied of a peer's Read or Write.
func (e *endpoint) access(t *transfer, from int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m, right := e.memory[t.remote], server.RemoteRead
	if t.op == server.Write {
		right = server.RemoteWrite
	}
	switch {
	case m == nil:
		misuse("a key was used after its Memory was closed")
	case m.access&right == 0:
		misuse("a transfer of op %d lacks the right to its remote memory", t.op)
	case len(t.local) > len(m.buf) || t.offset > uint64(len(m.buf)-len(t.local)):
		misuse("%d bytes at offset %d lie outside remote memory of %d", len(t.local), t.offset, len(m.buf))
	}
	if local, remote := t.local[from:t.copied], m.buf[t.offset:][from:t.copied]; t.op == server.Write {
		copy(remote, local)
	} else {
		copy(local, remote)
	}
}

// A mapper is a conn that is a [server.Mapper].
type mapper struct{ *conn }

func (c mapper) Map(wireKey []byte, n int) (mem []byte, release func()) {
	c.enter()
	defer c.leave()
	far := c.far.endpoint
	far.mu.Lock()
	defer far.mu.Unlock()
	m := far.memory[c.parseKey(wireKey)]
	if m == nil || m.noMap || c.isCut || n > len(m.buf) {
		return nil, nil
	}
	mapped := &far.port.network.job.mapped
	mapped.Add(1)
	var released atomic.Bool
	return m.buf[:n:n], func() {
		if released.Swap(true) {
			misuse("a mapping was released twice")
		}
		mapped.Add(-1)
	}
}
