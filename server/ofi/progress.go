//go:build ofi && linux && cgo

package ofi

/*
#cgo noescape golci_ofi_post
#cgo nocallback golci_ofi_post
#cgo noescape golci_ofi_poll
#cgo nocallback golci_ofi_poll
#include "shim.h"
*/
import "C"

import (
	"fmt"

	"github.com/golci/golci/server"
)

func (s *ofiServer) Flush() bool {
	s.gather()
	if batch, n := s.ops.batch(); n > 0 {
		C.golci_ofi_post(s.c, batch, n)
		s.posted()
	}
	return s.outgoing > 0 || len(s.ops.staged) > 0
}

func (s *ofiServer) Poll(ev *server.Events) {
	if s.live == 0 {
		return
	}
	if s.traits.accepts {
		s.watchDescriptors()
	}
	s.reclaim()
	s.gather()
	var got C.ssize_t
	if !s.stopped() {
		batch, n := s.ops.batch()
		got = C.golci_ofi_poll(s.c, batch, n)
		s.posted()
	}
	switch {
	case got >= 0:
		for i := range s.c.completions[:got] {
			s.completed(ev, &s.c.completions[i])
		}
	case got == -C.FI_EAVAIL:
		s.failed(&s.c.failure, C.GoString(&s.c.failure_text[0]))
	default:
		s.fail(fmt.Errorf("ofi: %w", check("fi_cq_read", C.int(got))))
	}
	s.hub.Finish(ev, got == 0)
}

func (s *ofiServer) Arm(sleep *server.Sleep) bool {
	if s.live == 0 {
		return true
	}
	s.reclaim()
	s.Flush()
	if s.hub.Busy() { // as it is after fail, until every connection is down
		return false
	}
	trusted := false
	if s.fd >= 0 {
		switch C.golci_ofi_trywait(s.c) {
		case -C.FI_EAGAIN:
			return false
		case 0:
			sleep.Readable = append(sleep.Readable, s.fd)
			trusted = s.traits.wakes
		}
	}
	// No descriptor promises to show that a refused post may be tried again.
	sleep.Blind = sleep.Blind || !trusted || len(s.ops.staged) > 0
	return true
}

// reclaim stages the incoming packets whose frames have expired.
func (s *ofiServer) reclaim() {
	for _, op := range s.lent {
		s.ops.stage(op)
	}
	s.lent = s.lent[:0]
}

// gather stages the filled packets, and unstages what must not be posted.
func (s *ofiServer) gather() {
	for _, pk := range s.hub.Take() {
		op := s.ops.get(C.OP_PACKET_OUT, s.conns[pk.Peer.Rank()], pk.Data, pk.Key)
		op.packet = pk
		s.begin(op)
	}
	if !s.purge && !s.stopped() {
		return
	}
	s.purge = false
	kept := s.ops.staged[:0]
	for _, c := range s.ops.staged {
		switch op := s.ops.all[c.index]; {
		case op.conn != nil && op.conn.Err() != nil:
			s.end(op, op.conn.Err())
		case !s.stopped():
			kept = append(kept, c)
		}
	}
	s.ops.staged = kept
}

// posted leaves staged only the operations that the provider had no room for.
func (s *ofiServer) posted() {
	tried := s.ops.staged
	s.ops.staged = tried[:0]
	if s.c.refused == 0 {
		return
	}
	for _, c := range tried {
		switch op := s.ops.all[c.index]; {
		case c.refusal == 0:
		case c.refusal == -C.FI_EAGAIN:
			s.ops.stage(op)
		case c.kind == C.OP_PACKET_IN:
			s.fail(op.failure(errno(-c.refusal), ""))
		default:
			s.end(op, op.failure(errno(-c.refusal), ""))
		}
	}
}

func (s *ofiServer) completed(ev *server.Events, entry *C.struct_fi_cq_msg_entry) {
	if entry.op_context == nil {
		return
	}
	op := s.ops.of(entry.op_context)
	switch {
	case op.c.kind == C.OP_PACKET_IN:
		s.hub.Deliver(ev, op.buf[:min(int(entry.len), len(op.buf))])
		s.lent = append(s.lent, op)
	// Only a receive's completion is sure to have a length.
	case op.c.kind == C.OP_RECEIVE && entry.len != op.c.len:
		s.end(op, fmt.Errorf("ofi: received %d bytes instead of %d", entry.len, op.c.len))
	default:
		s.end(op, nil)
	}
}

func (s *ofiServer) failed(entry *C.struct_fi_cq_err_entry, detail string) {
	code := errno(max(entry.err, -entry.err)) // providers use either sign
	if entry.op_context == nil {
		s.log.Debug("libfabric reports an error of no operation", "err", code, "provider", detail)
		return
	}
	op := s.ops.of(entry.op_context)
	if op.c.kind == C.OP_PACKET_IN {
		// It is from outside the job, or its sender has died.
		s.log.Debug("dropped a packet", "err", op.failure(code, detail))
		s.ops.stage(op)
		return
	}
	s.end(op, op.failure(code, detail))
}

// begin stages an operation of a connection.
func (s *ofiServer) begin(op *operation) {
	if op.c.kind != C.OP_RECEIVE {
		s.outgoing++
		op.conn.outgoing++
	}
	s.ops.stage(op)
}

// end frees an operation of a connection. A failure shuts the connection, since
// providers drop theirs, and with it frames that they have reported as sent.
func (s *ofiServer) end(op *operation, err error) {
	c := op.conn
	if err != nil {
		c.Peer.Shut(err)
	}
	if op.c.kind != C.OP_RECEIVE && !c.down {
		s.outgoing--
		c.outgoing--
	}
	if op.packet != nil {
		c.sent = c.sent || err == nil
		op.packet.Release()
	}
	if op.transfer != nil {
		op.transfer.End(err)
	}
	s.unmap(op)
	s.ops.put(op)
}

// fail stops the endpoint for good, which takes every connection down.
func (s *ofiServer) fail(cause error) {
	if s.stopped() {
		return
	}
	s.fault = cause
	// Such a provider does nothing unless it is driven, and must stay mapped.
	if !s.traits.shm {
		s.warn(s.halt())
	}
	s.hub.Fail(cause)
}

func (s *ofiServer) stopped() bool { return s.fault != nil }
