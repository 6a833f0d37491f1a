//go:build ibv && linux && cgo

package ibv

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

type verbsServer struct {
	// These are constant after Open, and all that Link reads.
	opts    server.Options
	adapter *adapter
	port    port
	queues  queues
	hello   hello
	hub     *fabric.Hub

	conns  []atomic.Pointer[conn] // by rank, set by Link
	linked atomic.Bool

	kept     []registration
	inbox    []byte
	inboxKey uint32
	spent    []int // slots of the inbox to post again, once their frames are stale

	room    budget
	retired int     // entries borrowed by destroyed queue pairs, free once the queue has run dry
	active  []*conn // those with a backlog

	work    []work           // for the next crossing
	inlined []*fabric.Packet // those that the next crossing copies
	wc      [batch]completion
	early   int   // completions that Arm has read
	broken  error // the shared queues have failed
}

// A request's ID is an inbox slot with receiveBit, or else a rank in the upper
// half and the request's number on that connection in the lower.
const receiveBit = 1 << 63

func (s *verbsServer) conn(p *fabric.Peer) *conn { return s.conns[p.Rank()].Load() }
func (s *verbsServer) slot(i int) []byte         { return s.inbox[i*packetSize:][:packetSize] }
func (s *verbsServer) fenceBytes() []byte        { return s.inbox[inboxSlots*packetSize:] }

func (s *verbsServer) warn(err error) {
	if err != nil {
		s.opts.Logger.Warn("ibv: " + err.Error())
	}
}

func (s *verbsServer) Register(buf []byte, access server.Access) (server.Memory, error) {
	return s.hub.Register(buf, access)
}

// A key is a region's address and its remote key, in little-endian order.
const keySize = 8 + 4

func (s *verbsServer) register(r *fabric.Region) error {
	if s.opts.NoRMA {
		return nil
	}
	mr, err := s.queues.register(r.Buf, r.Access)
	if err != nil {
		return err
	}
	r.Handle = mr.handle()
	r.Key = binary.LittleEndian.AppendUint64(r.Key, uint64(fabric.Address(r.Buf)))
	r.Key = binary.LittleEndian.AppendUint32(r.Key, mr.rkey())
	return nil
}

func (s *verbsServer) deregister(r *fabric.Region) {
	if r.Handle != nil {
		s.warn(registrationOf(r).close())
	}
}

func (s *verbsServer) Flush() (pending bool) {
	s.stageSends()
	if len(s.work) > 0 {
		s.cross(nil, false)
	}
	return len(s.active) > 0
}

func (s *verbsServer) Poll(ev *server.Events) {
	if !s.linked.Load() {
		return
	}
	s.stageSends()
	s.refillInbox()
	n := s.early + s.cross(s.wc[s.early:], false)
	s.early = 0
	for i := range n {
		s.complete(ev, &s.wc[i])
	}
	drained := n < batch
	if drained {
		s.room.lent -= s.retired
		s.retired = 0
	}
	if s.broken != nil {
		s.hub.Fail(s.broken) // each time, for peers started since
	}
	s.hub.Finish(ev, drained)
}

func (s *verbsServer) Arm(sleep *server.Sleep) bool {
	if s.early > 0 || s.retired > 0 || s.hub.Busy() {
		return false
	}
	for _, c := range s.active {
		if c.canPost() {
			return false
		}
	}
	s.refillInbox()
	if s.early = s.cross(s.wc[:], true); s.early > 0 || s.hub.Busy() {
		return false
	}
	sleep.Readable = append(sleep.Readable, s.queues.fd())
	return true
}

func (s *verbsServer) refillInbox() {
	for _, i := range s.spent {
		s.work = append(s.work, newWork(0, s.slot(i), s.inboxKey, remote{}))
		address(&s.work[len(s.work)-1], queuePair{}, receiveBit|uint64(i))
	}
	s.spent = s.spent[:0]
}

var errCompletionQueue = errors.New("ibv: the completion queue has failed")

// cross posts the staged work and reads completions into wc, in one call to C.
func (s *verbsServer) cross(wc []completion, arm bool) int {
	n := s.queues.run(s.work, wc, arm)
	for i := range s.work {
		switch w := &s.work[i]; {
		case w.error == 0:
		case w.id&receiveBit != 0:
			s.fail(check("ibv: post a receive", w.error))
		default:
			s.conns[w.id>>32].Load().Shut(check("ibv: post a request", w.error))
		}
	}
	s.work = s.work[:0]
	for _, pk := range s.inlined {
		pk.Release()
	}
	s.inlined = s.inlined[:0]
	if n < 0 {
		s.fail(errCompletionQueue)
	}
	return max(n, 0)
}

func (s *verbsServer) fail(err error) {
	s.broken = err
	s.hub.Fail(err)
}

func (s *verbsServer) complete(ev *server.Events, wc *completion) {
	id := uint64(wc.wr_id)
	if id&receiveBit == 0 {
		s.conns[id>>32].Load().complete(uint32(id), wc)
		return
	}
	slot := int(id &^ receiveBit)
	s.spent = append(s.spent, slot)
	if wc.status == 0 {
		s.hub.Deliver(ev, s.slot(slot)[:wc.byte_len])
		return
	}
	for i := range s.conns {
		if c := s.conns[i].Load(); c != nil && !c.destroyed && c.qp.number() == uint32(wc.qp_num) {
			c.Shut(statusError(wc))
		}
	}
}
