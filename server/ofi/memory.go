//go:build ofi && linux && cgo

//nolint:gocritic // it objects to the code that cgo generates
package ofi

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

// A key is the remote address of a buffer's first byte, and then the provider's
// key: eight bytes, or any number if it is raw.
const baseSize = 8

// calloc returns n zero values outside the Go heap.
func calloc[T any](n int) []T {
	var zero T
	mem := unsafe.Slice((*T)(C.malloc(C.size_t(n)*C.size_t(unsafe.Sizeof(zero)))), n)
	clear(unsafe.Slice((*byte)(unsafe.Pointer(&mem[0])), n*int(unsafe.Sizeof(zero))))
	return mem
}

func free[T any](first *T) { C.free(unsafe.Pointer(first)) }

func random() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// register registers buf, which is pinned or outside the Go heap.
func (e *endpoint) register(buf []byte, access C.uint64_t) (*C.struct_fid_mr, error) {
	result := C.int(-C.FI_ENOKEY)
	// A provider that chooses keys ignores ours. Ours may be taken.
	for try := 0; result == -C.FI_ENOKEY && try < 16; try++ {
		key := random() & (1<<min(8*e.info.domain_attr.mr_key_size, 63) - 1)
		result = C.fi_mr_reg(e.c.domain, unsafe.Pointer(&buf[0]), C.size_t(len(buf)), access, 0, C.uint64_t(key), 0, &e.c.mr, nil)
	}
	if err := check("fi_mr_reg", result); err != nil {
		return nil, fabric.LockError(len(buf), err)
	}
	mr := e.c.mr
	e.registrations[mr] = struct{}{}
	if e.mode&C.FI_MR_ENDPOINT == 0 {
		return mr, nil
	}
	err := check("fi_mr_bind", C.fi_mr_bind(mr, &e.c.ep.fid, 0))
	if err == nil {
		err = check("fi_mr_enable", C.fi_mr_enable(mr))
	}
	if err != nil {
		return nil, errors.Join(err, e.deregister(mr))
	}
	return mr, nil
}

// deregister does nothing if mr is nil, or went when the endpoint stopped.
func (e *endpoint) deregister(mr *C.struct_fid_mr) error {
	if _, open := e.registrations[mr]; !open {
		return nil
	}
	delete(e.registrations, mr)
	return check("fi_close", C.fi_close(&mr.fid))
}

// expose prepares memory for packets, and returns its descriptor.
func (e *endpoint) expose(mem []byte) (uintptr, error) {
	if e.mode&C.FI_MR_LOCAL == 0 {
		return 0, nil
	}
	mr, err := e.register(mem, C.FI_SEND|C.FI_RECV)
	return descriptor(unsafe.Pointer(mr)), err
}

// descriptor returns what local operations pass for a registration, or for none.
func descriptor(mr unsafe.Pointer) uintptr {
	if mr == nil {
		return 0
	}
	return uintptr((*C.struct_fid_mr)(mr).mem_desc)
}

// registerRegion registers r if peers or the provider need that.
func (e *endpoint) registerRegion(r *fabric.Region) error {
	var local, remote C.uint64_t = C.FI_SEND | C.FI_WRITE, 0
	if r.Access&server.LocalWrite != 0 {
		local |= C.FI_RECV | C.FI_READ
	}
	if r.Access&server.RemoteRead != 0 {
		remote |= C.FI_REMOTE_READ
	}
	if r.Access&server.RemoteWrite != 0 {
		remote |= C.FI_REMOTE_WRITE
	}
	if e.info.caps&C.FI_RMA == 0 {
		remote = 0
	}
	if remote == 0 && e.mode&C.FI_MR_LOCAL == 0 {
		return nil
	}
	mr, err := e.register(r.Buf, local|remote)
	if err != nil {
		return err
	}
	if remote != 0 {
		if r.Key, err = e.appendKey(r.Key, mr, r.Buf); err != nil {
			return errors.Join(err, e.deregister(mr))
		}
	}
	r.Handle = unsafe.Pointer(mr)
	return nil
}

func (e *endpoint) deregisterRegion(r *fabric.Region) error {
	return e.deregister((*C.struct_fid_mr)(r.Handle))
}

func (e *endpoint) appendKey(dst []byte, mr *C.struct_fid_mr, buf []byte) ([]byte, error) {
	if e.mode&C.FI_MR_RAW != 0 {
		raw := &e.c.raw
		raw.size = min(C.MAX_RAW_KEY, server.MaxKey-baseSize)
		if err := check("fi_mr_raw_attr", C.fi_mr_raw_attr(mr, &raw.base, &raw.bytes[0], &raw.size, 0)); err != nil {
			return dst, err
		}
		dst = binary.LittleEndian.AppendUint64(dst, uint64(raw.base))
		return append(dst, unsafe.Slice((*byte)(&raw.bytes[0]), raw.size)...), nil
	}
	var base uint64
	if e.mode&C.FI_MR_VIRT_ADDR != 0 {
		base = uint64(fabric.Address(buf))
	}
	dst = binary.LittleEndian.AppendUint64(dst, base)
	return binary.LittleEndian.AppendUint64(dst, uint64(mr.key)), nil
}

// aim points op at the bytes that a peer's key and an offset name.
func (e *endpoint) aim(op *operation, key []byte, offset uint64) error {
	raw := e.mode&C.FI_MR_RAW != 0
	if len(key) <= baseSize || !raw && len(key) != baseSize+8 {
		return fmt.Errorf("ofi: a key of %d bytes is not this provider's", len(key))
	}
	base, key := binary.LittleEndian.Uint64(key), key[baseSize:]
	op.c.remote = C.uint64_t(base + offset)
	if !raw {
		op.c.key = C.uint64_t(binary.LittleEndian.Uint64(key))
		return nil
	}
	bytes := &e.c.raw.bytes[0]
	n := copy(unsafe.Slice((*byte)(bytes), len(e.c.raw.bytes)), key)
	err := check("fi_mr_map_raw", C.fi_mr_map_raw(e.c.domain, C.uint64_t(base), bytes, C.size_t(n), &op.c.key, 0))
	op.mapped = err == nil
	return err
}

// unmap frees what aim has mapped.
func (e *endpoint) unmap(op *operation) {
	if op.mapped {
		C.fi_mr_unmap_key(e.c.domain, op.c.key)
		op.mapped = false
	}
}
