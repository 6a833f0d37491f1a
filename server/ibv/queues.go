//go:build ibv && linux && cgo

package ibv

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"syscall"
	"unsafe"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

type (
	work       = C.lv_work
	completion = C.struct_ibv_wc
)

const (
	opSend  = C.IBV_WR_SEND
	opRead  = C.IBV_WR_RDMA_READ
	opWrite = C.IBV_WR_RDMA_WRITE

	flagSignaled = C.IBV_SEND_SIGNALED
	flagInline   = C.IBV_SEND_INLINE
)

// A remote is a place in a peer's registered memory.
type remote struct {
	Addr uint64
	Key  uint32
}

// newWork returns a request on buf, which is registered under lkey.
func newWork(opcode C.uint32_t, buf []byte, lkey uint32, at remote) work {
	return work{
		opcode: opcode, addr: C.uint64_t(fabric.Address(buf)), len: C.uint32_t(len(buf)), lkey: C.uint32_t(lkey),
		remote_addr: C.uint64_t(at.Addr), rkey: C.uint32_t(at.Key),
	}
}

// address gives w its queue pair, if it is no receive, and its completion's ID.
func address(w *work, qp queuePair, id uint64) {
	w.qp, w.id = C.uintptr_t(uintptr(unsafe.Pointer(qp.c))), C.uint64_t(id)
}

func statusError(wc *completion) error {
	return fmt.Errorf("ibv: %s (vendor error %#x)", C.GoString(C.lv_status(C.int(wc.status))), wc.vendor_err)
}

// queues is the protection domain and the queues that all connections share.
type queues struct{ c *C.lv_queues }

func (q *queues) create(a *adapter, completions, receives int) error {
	const entrySize = 64
	q.c = new(C.lv_queues)
	err := check("create queues", C.lv_create_queues(a.context, C.int(completions), C.int(receives), q.c))
	return explain(err, (completions+receives)*entrySize)
}

func (q *queues) destroy() error {
	if q.c == nil {
		return nil
	}
	return check("destroy queues", C.lv_destroy_queues(q.c))
}

func (q *queues) fd() int { return int(q.c.channel.fd) }

// run posts all, and returns how much of wc it then fills, or -1 if the
// completion queue has failed. With arm, any later completion makes fd readable.
func (q *queues) run(all []work, wc []completion, arm bool) int {
	srq, cq := C.uintptr_t(uintptr(unsafe.Pointer(q.c.srq))), C.uintptr_t(uintptr(unsafe.Pointer(q.c.cq)))
	return int(C.lv_run(srq, cq, unsafe.SliceData(all), C.int(len(all)), unsafe.SliceData(wc), C.int(len(wc)), C._Bool(arm)))
}

// explain names the limit on locked memory, if a failure to lock about n bytes
// may come from it.
func explain(err error, n int) error {
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM) {
		return fabric.LockError(n, err)
	}
	return err
}

// A registration is a memory region.
type registration struct{ c *C.struct_ibv_mr }

// register registers buf, which is pinned or outside the Go heap.
func (q *queues) register(buf []byte, access server.Access) (registration, error) {
	var flags C.int
	if access&(server.LocalWrite|server.RemoteWrite) != 0 {
		flags = C.IBV_ACCESS_LOCAL_WRITE // which remote writes need too
	}
	if access&server.RemoteRead != 0 {
		flags |= C.IBV_ACCESS_REMOTE_READ
	}
	if access&server.RemoteWrite != 0 {
		flags |= C.IBV_ACCESS_REMOTE_WRITE
	}
	mr, errno := C.lv_register(q.c.pd, C.uintptr_t(fabric.Address(buf)), C.size_t(len(buf)), flags)
	if mr == nil {
		return registration{}, explain(fmt.Errorf("register memory: %w", orUnknown(errno)), len(buf))
	}
	return registration{mr}, nil
}

func registrationOf(r *fabric.Region) registration { return registration{(*C.struct_ibv_mr)(r.Handle)} }

func (r registration) handle() unsafe.Pointer { return unsafe.Pointer(r.c) }
func (r registration) lkey() uint32           { return uint32(r.c.lkey) }
func (r registration) rkey() uint32           { return uint32(r.c.rkey) }
func (r registration) close() error           { return check("deregister memory", C.lv_deregister(r.c)) }

// A queuePair is one end of a reliable connection.
type queuePair struct {
	c      *C.struct_ibv_qp
	inline int // the longest send that is copied as it is posted
}

// createPair asks for as much inline data as the device allows, up to a point.
// Verbs has no way to query that.
func (q *queues) createPair() (queuePair, error) {
	for inline := C.uint32_t(maxInline); ; inline /= 2 {
		attr := &C.struct_ibv_qp_init_attr{send_cq: q.c.cq, recv_cq: q.c.cq, srq: q.c.srq, qp_type: C.IBV_QPT_RC}
		attr.cap.max_send_wr, attr.cap.max_send_sge, attr.cap.max_inline_data = sendDepth, 1, inline
		qp, errno := C.lv_create_qp(q.c.pd, attr)
		if qp != nil {
			return queuePair{qp, int(attr.cap.max_inline_data)}, nil
		}
		if inline == 0 {
			const entrySize = 256
			return queuePair{}, explain(fmt.Errorf("create a queue pair: %w", orUnknown(errno)), sendDepth*entrySize)
		}
	}
}

func (qp queuePair) number() uint32 { return uint32(qp.c.qp_num) }

// The peer's liveness is the socket's business, so these are patient.
const (
	ackTimeout = 18 // 4.096 µs << 18, about a second
	retries    = 7  // the most
	rnrRetries = 7  // for ever: a peer that has run out of receives is only slow
	rnrDelay   = 12 // 0.64 ms
)

// connect takes qp through its states, until it can send.
func (qp queuePair) connect(on port, mine, theirs *hello, p path) error {
	attr := C.struct_ibv_qp_attr{
		port_num:           C.uint8_t(on.number),
		path_mtu:           C.enum_ibv_mtu(bits.Len(uint(p.mtu)) - 8),
		dest_qp_num:        C.uint32_t(theirs.Pair),
		rq_psn:             C.uint32_t(theirs.PSN),
		sq_psn:             C.uint32_t(mine.PSN),
		max_dest_rd_atomic: C.uint8_t(p.reads),
		max_rd_atomic:      C.uint8_t(p.reads),
		min_rnr_timer:      rnrDelay,
		timeout:            ackTimeout,
		retry_cnt:          retries,
		rnr_retry:          rnrRetries,
	}
	if p.rma {
		attr.qp_access_flags = C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_WRITE
	}
	attr.ah_attr.dlid, attr.ah_attr.port_num = C.uint16_t(theirs.LID), attr.port_num
	if p.global {
		attr.ah_attr.is_global = 1
		attr.ah_attr.grh = C.struct_ibv_global_route{dgid: theirs.GID, sgid_index: C.uint8_t(on.gids[0].index), hop_limit: 255}
	}
	for _, step := range []struct {
		name  string
		state C.enum_ibv_qp_state
		mask  C.int
	}{
		{"INIT", C.IBV_QPS_INIT, C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS},
		{"RTR", C.IBV_QPS_RTR, C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN |
			C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER},
		{"RTS", C.IBV_QPS_RTS, C.IBV_QP_SQ_PSN | C.IBV_QP_MAX_QP_RD_ATOMIC | C.IBV_QP_TIMEOUT |
			C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY},
	} {
		attr.qp_state = step.state
		if err := check("move a queue pair to "+step.name, C.lv_modify_qp(qp.c, &attr, step.mask|C.IBV_QP_STATE)); err != nil {
			return err
		}
	}
	return nil
}

// halt stops qp in both directions, and fails the requests that it holds.
func (qp queuePair) halt() error {
	attr := C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_ERR}
	return check("halt a queue pair", C.lv_modify_qp(qp.c, &attr, C.IBV_QP_STATE))
}

func (qp queuePair) destroy() error { return check("destroy a queue pair", C.lv_destroy_qp(qp.c)) }
