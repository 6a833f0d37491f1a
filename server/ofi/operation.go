//go:build ofi && linux && cgo

//nolint:gocritic // it objects to the code that cgo generates
package ofi

// #include "shim.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

// An operation is a packet or a transfer, from when it is staged until the
// provider reports it.
type operation struct {
	c        *C.operation
	conn     *conn            // nil for an incoming packet, and when free
	buf      []byte           // keeps the memory from reuse, even if abandoned
	packet   *fabric.Packet   // of an outgoing packet
	transfer *fabric.Transfer // of a transfer, unless it was abandoned
	mapped   bool             // its key must be unmapped
}

// names has the function that posts each kind of operation.
var names = [...]string{
	C.OP_PACKET_IN: "fi_recv", C.OP_PACKET_OUT: "fi_send",
	C.OP_READ: "fi_read", C.OP_WRITE: "fi_writemsg",
	C.OP_SEND: "fi_tsend", C.OP_RECEIVE: "fi_trecv",
}

// operations recycles operations, and queues those that are not posted yet.
type operations struct {
	all, idle []*operation
	slabs     []*C.operation
	staged    []*C.operation
}

const slabSize = 64

func (t *operations) get(kind C.uint32_t, c *conn, buf []byte, desc uintptr) *operation {
	if len(t.idle) == 0 {
		slab := calloc[C.operation](slabSize)
		t.slabs = append(t.slabs, &slab[0])
		for i := range slab {
			slab[i].index = C.uint32_t(len(t.all))
			op := &operation{c: &slab[i]}
			t.all, t.idle = append(t.all, op), append(t.idle, op)
		}
	}
	op := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	op.conn, op.buf = c, buf
	op.c.kind, op.c.peer = kind, 0
	op.c.buf, op.c.len, op.c.desc = C.uintptr_t(fabric.Address(buf)), C.size_t(len(buf)), C.uintptr_t(desc)
	if c != nil {
		op.c.peer = c.addr
	}
	return op
}

func (t *operations) put(op *operation) {
	*op = operation{c: op.c}
	t.idle = append(t.idle, op)
}

func (t *operations) stage(op *operation) { t.staged = append(t.staged, op.c) }

// batch returns the staged operations as C takes them. As integers, they spare
// cgo a search for Go pointers.
func (t *operations) batch() (*C.uintptr_t, C.size_t) {
	return (*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(t.staged))), C.size_t(len(t.staged))
}

// of returns the operation whose context a completion names.
func (t *operations) of(context unsafe.Pointer) *operation {
	return t.all[(*C.operation)(context).index]
}

// pulls reports whether op is an open read or receive, abandoned or not.
func (op *operation) pulls() bool {
	return op.conn != nil && (op.c.kind == C.OP_READ || op.c.kind == C.OP_RECEIVE)
}

// cancel asks the provider to end op early. The outcome is a completion.
func (op *operation) cancel(e *endpoint) { C.fi_cancel(&e.c.ep.fid, unsafe.Pointer(op.c)) }

func (t *operations) close() {
	for _, slab := range t.slabs {
		free(slab)
	}
	*t = operations{}
}

// failure describes the error that op was refused or completed with.
func (op *operation) failure(code errno, detail string) error {
	err := fmt.Errorf("ofi: %s: %w", names[op.c.kind], code)
	if detail != "" && detail != code.Error() {
		err = fmt.Errorf("%w (provider: %s)", err, detail)
	}
	if code.hungUp() {
		err = fmt.Errorf("%w: %w", server.ErrHangUp, err)
	}
	return err
}
