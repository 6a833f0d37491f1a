package proto

import (
	"context"
	"encoding/binary"
	"errors"
	"net"

	"github.com/golci/golci/internal/fastmem"
	"github.com/golci/golci/server"
)

const (
	selfFrame = 16 << 10
	selfRoom  = 1 << 20
)

// self is the server and connection between a device and its own rank.
type self struct {
	rank int32
	// frames' bodies lie in staged. Those that Poll reported last lie in lent.
	frames       []server.Frame
	staged, lent []byte
	done         []server.Done
	memories     []*selfMemory // by key
	free         []*selfMemory
	copier       fastmem.Copier
}

type selfMemory struct {
	owner *self
	key   uint32
	buf   []byte
}

func newSelf(rank int32) *self { return &self{rank: rank} }

func (s *self) Caps() server.Caps {
	return server.Caps{Server: "self", MaxFrame: selfFrame, Eager: selfFrame, Bulk: server.RMA, MaxTransfer: 4 << 20, Durable: true}
}

func (s *self) Link(context.Context, int, net.Conn) (server.Conn, error) {
	return nil, errors.ErrUnsupported
}

func (s *self) Start()                 {}
func (s *self) Shut(error)             {}
func (s *self) Close() error           { return nil }
func (s *self) Flush() bool            { return len(s.frames)+len(s.done) > 0 }
func (s *self) Arm(*server.Sleep) bool { return !s.Flush() }

func (s *self) Send(head uint32, tag uint64, body []byte) bool {
	if len(s.staged)+overhead*len(s.frames) > selfRoom {
		return false
	}
	s.staged = append(s.staged, body...) // earlier bodies keep an outgrown array alive
	s.frames = append(s.frames, server.Frame{Peer: s.rank, Head: head, Tag: tag, Body: s.staged[len(s.staged)-len(body):]})
	return true
}

func (s *self) Transfer(t *server.Transfer) bool {
	remote := s.memories[binary.LittleEndian.Uint32(t.Key)].buf[t.Offset:]
	if t.Op == server.Read {
		s.copier.Copy(t.Local, remote[:len(t.Local)])
	} else {
		s.copier.Copy(remote, t.Local)
	}
	s.done = append(s.done, server.Done{ID: t.ID})
	return true
}

func (s *self) Map(key []byte, n int) ([]byte, func()) {
	return s.memories[binary.LittleEndian.Uint32(key)].buf[:n], nil
}

func (s *self) Poll(ev *server.Events) {
	if s.Flush() {
		ev.Frames, ev.Done = append(ev.Frames, s.frames...), append(ev.Done, s.done...)
		s.frames, s.done = s.frames[:0], s.done[:0]
		s.staged, s.lent = s.lent[:0], s.staged
	}
}

func (s *self) Register(buf []byte, _ server.Access) (server.Memory, error) {
	if len(s.free) == 0 {
		m := &selfMemory{owner: s, key: uint32(len(s.memories))}
		s.memories, s.free = append(s.memories, m), append(s.free, m)
	}
	m := s.free[len(s.free)-1]
	s.free, m.buf = s.free[:len(s.free)-1], buf
	return m, nil
}

func (m *selfMemory) AppendKey(dst []byte, _ server.Conn) []byte {
	return binary.LittleEndian.AppendUint32(dst, m.key)
}

func (m *selfMemory) Close() {
	m.buf = nil
	m.owner.free = append(m.owner.free, m)
}
