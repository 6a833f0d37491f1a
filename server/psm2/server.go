//go:build psm2 && linux && cgo

package psm2

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

const (
	name = "psm2"
	// inboxSlots is how many receives for frames stay posted. The library
	// buffers what finds none, and credits bound that.
	inboxSlots = 32
	// batch is the most results that one Poll takes.
	batch = 128
)

type psmServer struct {
	opts server.Options
	hub  *fabric.Hub

	// mu guards calls on ep, and conn.parted. Link holds it while it waits in
	// the library, so Flush, Poll and Arm only try it, and else leave their
	// work for later.
	mu sync.Mutex
	ep endpoint
	// release frees the endpoint's address.
	release func()

	conns  []atomic.Pointer[conn] // by rank, set by Link
	linked atomic.Bool

	ops     []op // for the next crossing
	results [batch]result
	active  []*conn // those with something to send
	queued  bool    // the adapter may be holding back a message sent since the last Poll
	moved   bool    // a result has come since movedAt
	movedAt time.Time

	inbox []byte
	spent []int // slots of the inbox to post again, once their frames are stale

	lanes, freeLanes []*lane
}

// Open opens an endpoint for one device.
func Open(opts server.Options) (server.Server, error) {
	s, err := open(opts)
	if err != nil {
		return nil, fmt.Errorf("psm2: %w", err)
	}
	return s, nil
}

func open(opts server.Options) (_ *psmServer, err error) {
	if opts.Size > maxRanks {
		return nil, fmt.Errorf("%d ranks are more than the %d that a tag can name", opts.Size, maxRanks)
	}
	s := &psmServer{opts: opts, conns: make([]atomic.Pointer[conn], opts.Size)}
	s.hub, err = fabric.NewHub(opts, fabric.Config{
		PacketSize: messageSize,
		Packets:    8 * maxWindow, PeerPackets: 2 * maxWindow,
		Transfers: 512, PeerTransfers: 64,
		Abort: func(p *fabric.Peer) bool { return s.conn(p).abort() },
	})
	if err != nil {
		return nil, err
	}
	if s.inbox, err = fabric.Alloc(inboxSlots * messageSize); err != nil {
		return nil, errors.Join(err, s.hub.Close())
	}
	if err := s.openEndpoint(); err != nil {
		return nil, errors.Join(err, s.free())
	}
	for slot := range inboxSlots {
		s.spent = append(s.spent, slot)
	}
	return s, nil
}

func (s *psmServer) conn(p *fabric.Peer) *conn { return s.conns[p.Rank()].Load() }

func (s *psmServer) Register(buf []byte, access server.Access) (server.Memory, error) {
	return s.hub.Register(buf, access)
}

func (s *psmServer) Flush() (pending bool) {
	if !s.linked.Load() {
		return false
	}
	_, ok := s.cross(nil)
	return !ok || len(s.active) > 0 || s.queued
}

func (s *psmServer) Poll(ev *server.Events) {
	if !s.linked.Load() {
		return
	}
	s.queued = false
	s.refillInbox()
	results, ok := s.cross(s.results[:])
	for i := range results {
		s.complete(ev, &results[i])
		s.moved = true
	}
	s.hub.Finish(ev, ok && len(results) < batch && len(s.spent) < inboxSlots)
}

// cross starts all that can be started and fills results, in at most one call
// to C. It reports false if the library is busy.
func (s *psmServer) cross(results []result) ([]result, bool) {
	if !s.mu.TryLock() {
		return nil, false
	}
	s.stageSends()
	if len(s.ops)+len(results) > 0 {
		results = s.ep.run(s.ops, results)
	}
	s.mu.Unlock()

	for i := range s.ops {
		s.started(&s.ops[i])
	}
	s.ops = s.ops[:0]
	return results, true
}

// started notes the outcome of starting o.
func (s *psmServer) started(o *op) {
	switch c := cookie(o.context); {
	case o.kind == opCancel:
	case o.error != 0:
		s.failed(c, check("psm2: start a message", o.error))
	case o.kind == opReceive:
		s.lanes[c.index()].request = o.request
	}
}

func (s *psmServer) complete(ev *server.Events, r *result) {
	c := cookie(r.context)
	if r.error != 0 && c.kind() != gotPacket {
		s.failed(c, check("psm2: complete a message", r.error))
		return
	}
	switch c.kind() {
	case sentPacket:
		s.hub.Packet(c.index()).Release()
	case gotPacket:
		s.receivePacket(ev, c.index(), r)
	case gotPiece:
		s.receivePiece(s.lanes[c.index()], r)
	}
}

// failed frees what a failed operation held, and shuts whoever depends on it.
func (s *psmServer) failed(c cookie, err error) {
	switch c.kind() {
	case sentPacket:
		pk := s.hub.Packet(c.index())
		pk.Peer.Shut(err)
		pk.Release()
	case sentCredits:
		s.conns[c.index()].Load().Shut(err)
	case gotPacket:
		s.spent = append(s.spent, c.index())
		s.hub.Fail(err)
	case gotPiece:
		l := s.lanes[c.index()]
		l.conn.Shut(err)
		s.freeLane(l)
	}
}

// streaming reports whether a transfer or a backlog has moved within the time
// that a running peer takes to answer. Pieces and credits make no events, so the
// caller would take them for idleness, and sleep once for each window.
func (s *psmServer) streaming() bool {
	const answerTime = 500 * time.Microsecond
	if len(s.active) == 0 && len(s.freeLanes) == len(s.lanes) {
		return false
	}
	if s.moved {
		s.moved, s.movedAt = false, time.Now()
		return true
	}
	// The peer may be waiting for this core.
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	return time.Since(s.movedAt) < answerTime
}

func (s *psmServer) Arm(sleep *server.Sleep) bool {
	if s.hub.Busy() || s.streaming() {
		return false
	}
	if !s.linked.Load() {
		return true
	}
	sleep.Blind = true
	if !s.mu.TryLock() {
		return true
	}
	defer s.mu.Unlock()
	for _, c := range s.active {
		if c.canSend() {
			return false
		}
	}
	return len(s.ops)+len(s.spent) == 0 && !s.ep.peek()
}

func (s *psmServer) Close() error {
	s.mu.Lock()
	s.opts.Logger.Debug("psm2: close", "buffered_bytes", s.ep.bufferedBytes())
	s.mu.Unlock()
	if err := errors.Join(s.closeEndpoint(), s.free()); err != nil {
		return fmt.Errorf("psm2: %w", err)
	}
	return nil
}

func (s *psmServer) free() error { return errors.Join(s.hub.Close(), fabric.Free(s.inbox)) }
