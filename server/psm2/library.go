//go:build psm2 && linux && cgo

package psm2

// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/golci/golci/internal/dl"
)

const libraryName = "libpsm2.so.2"

// load binds the library's functions.
var load = sync.OnceValue(func() error {
	lib, err := dl.Open(libraryName)
	if err != nil {
		return err
	}
	f := &C.lp
	return lib.Bind(dl.Funcs{
		"psm2_init":                      &f.init,
		"psm2_error_register_handler":    &f.error_register_handler,
		"psm2_error_get_string":          &f.error_get_string,
		"psm2_ep_open_opts_get_defaults": &f.ep_open_opts_get_defaults,
		"psm2_ep_open":                   &f.ep_open,
		"psm2_ep_close":                  &f.ep_close,
		"psm2_ep_connect":                &f.ep_connect,
		"psm2_ep_disconnect":             &f.ep_disconnect,
		"psm2_ep_epid_share_memory":      &f.ep_epid_share_memory,
		"psm2_poll":                      &f.poll,
		"psm2_mq_init":                   &f.mq_init,
		"psm2_mq_finalize":               &f.mq_finalize,
		"psm2_mq_setopt":                 &f.mq_setopt,
		"psm2_mq_isend2":                 &f.mq_isend2,
		"psm2_mq_irecv2":                 &f.mq_irecv2,
		"psm2_mq_cancel":                 &f.mq_cancel,
		"psm2_mq_ipeek2":                 &f.mq_ipeek2,
		"psm2_mq_test2":                  &f.mq_test2,
		"psm2_mq_get_stats":              &f.mq_get_stats,
	})
})

// initLibrary starts the loaded library. It is never finalized, since it
// cannot be started again after that.
func initLibrary() error {
	return check("psm2_init (up to version 11.2.205 it needs /dev/hfi1_0, even for shared memory)", C.lp_init())
}

// A code is one of the library's errors.
type code C.int

const errTimeout = code(C.PSM2_TIMEOUT)

func (c code) Error() string { return C.GoString(C.lp_error(C.int(c))) }

func check(what string, status C.int) error {
	if status == C.PSM2_OK {
		return nil
	}
	return fmt.Errorf("%s: %w", what, code(status))
}

type (
	op     = C.lp_op
	result = C.lp_result
	// An address is the library's handle for a connected peer.
	address = C.uintptr_t
	// A request is its handle for a posted receive.
	request = C.uintptr_t
)

// The kinds of op.
const (
	opSend       = C.LP_SEND
	opReceive    = C.LP_RECEIVE
	opReceiveAny = C.LP_RECEIVE_ANY
	opCancel     = C.LP_CANCEL

	creditMask = C.LP_CREDIT_MASK
)

// newOp returns an operation on buf, which is pinned or outside the Go heap.
func newOp(kind C.uint32_t, peer address, t tag, buf []byte, c cookie) op {
	return op{
		kind: kind, peer: peer, context: C.uintptr_t(c),
		tag: [3]C.uint32_t{C.uint32_t(t[0]), C.uint32_t(t[1]), C.uint32_t(t[2])},
		buf: C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))), len: C.uint32_t(len(buf)),
	}
}

func tagOf(r *result) tag { return tag{uint32(r.tag[0]), uint32(r.tag[1]), uint32(r.tag[2])} }

// An endpoint is an open endpoint and its matched queue.
type endpoint struct{ c C.lp_endpoint }

func openEndpoint(uuid [16]byte, unit int) (e endpoint, err error) {
	err = check("psm2_ep_open", C.lp_open((*C.uint8_t)(&uuid[0]), C.int(unit), messageSize, &e.c))
	return e, err
}

func (e endpoint) id() uint64 { return uint64(e.c.id) }

// close waits up to two seconds for each connected peer to disconnect.
func (e endpoint) close() error { return check("psm2_ep_close", C.lp_close(e.c)) }

func (e endpoint) sharesMemory(id uint64) bool { return C.lp_shares_memory(e.c, C.uint64_t(id)) != 0 }

// connect waits up to two seconds for the peer to make progress.
func (e endpoint) connect(id uint64) (peer address, err error) {
	err = check("psm2_ep_connect", C.lp_connect(e.c, C.uint64_t(id), &peer))
	return peer, err
}

// disconnect waits like connect, and frees peer.
func (e endpoint) disconnect(peer address) error {
	return check("psm2_ep_disconnect", C.lp_disconnect(e.c, peer))
}

// run starts ops, and returns the part of results that it then fills.
func (e endpoint) run(ops []op, results []result) []result {
	return results[:C.lp_run(e.c.mq, unsafe.SliceData(ops), C.int(len(ops)), unsafe.SliceData(results), C.int(len(results)))]
}

func (e endpoint) progress() { C.lp_progress(e.c) }

// bufferedBytes counts what arrived before its receive, and so was copied twice.
func (e endpoint) bufferedBytes() uint64 { return uint64(C.lp_buffered_bytes(e.c)) }

// peek reports whether run would return a result.
func (e endpoint) peek() bool { return C.lp_peek(e.c.mq) != 0 }
