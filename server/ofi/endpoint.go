//go:build ofi && linux && cgo

//nolint:gocritic // it objects to the code that cgo generates
package ofi

// #include "shim.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/golci/golci/server"
)

// An endpoint is libfabric's objects for one server.
type endpoint struct {
	c    *C.endpoint // outside the Go heap
	info *C.struct_fi_info
	mode C.int // of registration
	fd   int   // of the completion queue, or -1
	name []byte

	registrations map[*C.struct_fid_mr]struct{}
}

// open opens what e.info describes, with room for the given number of
// completions. The caller closes e, also after an error.
func (e *endpoint) open(t traits, opts server.Options, completions int) error {
	e.c, e.fd = &calloc[C.endpoint](1)[0], -1
	e.mode = registrationMode(e.info)
	e.registrations = make(map[*C.struct_fid_mr]struct{})
	c := e.c
	if err := check("fi_fabric", C.golci_ofi_fabric(e.info.fabric_attr, &c.fabric)); err != nil {
		return err
	}
	if err := check("fi_domain", C.fi_domain(c.fabric, e.info, &c.domain, nil)); err != nil {
		return err
	}
	av := C.struct_fi_av_attr{_type: C.FI_AV_TABLE, count: C.size_t(opts.Size)}
	if err := check("fi_av_open", C.fi_av_open(c.domain, &av, &c.av, nil)); err != nil {
		return err
	}
	if err := e.openQueue(completions, t.descriptor); err != nil {
		return err
	}
	if err := check("fi_endpoint", C.fi_endpoint(c.domain, e.info, &c.ep, nil)); err != nil {
		return err
	}
	if err := check("fi_ep_bind", C.fi_ep_bind(c.ep, &c.av.fid, 0)); err != nil {
		return err
	}
	if err := check("fi_ep_bind", C.fi_ep_bind(c.ep, &c.cq.fid, C.FI_TRANSMIT|C.FI_RECV)); err != nil {
		return err
	}
	if err := check("fi_enable", C.fi_enable(c.ep)); err != nil {
		return err
	}
	return e.readName()
}

// openQueue opens the completion queue, with a descriptor if it can have one.
func (e *endpoint) openQueue(size int, descriptor bool) error {
	c := e.c
	attr := C.struct_fi_cq_attr{size: C.size_t(size), format: C.FI_CQ_FORMAT_MSG, wait_obj: C.FI_WAIT_FD}
	if descriptor && C.fi_cq_open(c.domain, &attr, &c.cq, nil) == 0 {
		var fd C.int
		if C.fi_control(&c.cq.fid, C.FI_GETWAIT, unsafe.Pointer(&fd)) == 0 {
			e.fd = int(fd)
		}
		return nil
	}
	attr.wait_obj = C.FI_WAIT_NONE
	return check("fi_cq_open", C.fi_cq_open(c.domain, &attr, &c.cq, nil))
}

func (e *endpoint) readName() error {
	for size := C.size_t(64); ; {
		name := make([]byte, size)
		result := C.fi_getname(&e.c.ep.fid, unsafe.Pointer(&name[0]), &size)
		if int(size) <= len(name) {
			e.name = name[:size]
			return check("fi_getname", result)
		}
	}
}

// insert returns the address under which operations reach the named endpoint.
func (e *endpoint) insert(name []byte) (C.fi_addr_t, error) {
	// The provider decides how far to read: to a NUL, or as far as its own name.
	padded := make([]byte, len(name)+len(e.name)+1)
	copy(padded, name)
	var addr C.fi_addr_t
	n := C.fi_av_insert(e.c.av, unsafe.Pointer(&padded[0]), 1, &addr, 0, nil)
	if n == 0 {
		n = -C.FI_EADDRNOTAVAIL
	}
	return addr, check("fi_av_insert", n)
}

// stop discards all operations and registrations.
func (e *endpoint) stop() error {
	// Operations use registrations, but a bound one holds the endpoint open.
	var errs []error
	if e.mode&C.FI_MR_ENDPOINT == 0 {
		errs = append(errs, closeObject(&e.c.ep))
	}
	for mr := range e.registrations {
		errs = append(errs, e.deregister(mr))
	}
	return errors.Join(append(errs, closeObject(&e.c.ep))...)
}

// abandon leaves the endpoint and the objects that it holds open for good.
func (e *endpoint) abandon() {
	c := e.c
	c.ep, c.cq, c.av, c.domain, c.fabric = nil, nil, nil, nil, nil
}

// close closes a stopped endpoint.
func (e *endpoint) close() error {
	c := e.c
	err := errors.Join(closeObject(&c.cq), closeObject(&c.av), closeObject(&c.domain), closeObject(&c.fabric))
	free(c)
	C.golci_ofi_freeinfo(e.info)
	e.c, e.info = nil, nil
	return err
}

// closeObject closes and forgets an object, if there is one. Each of
// libfabric's begins with a struct fid.
func closeObject[T any](object **T) error {
	fid := (*C.struct_fid)(unsafe.Pointer(*object))
	if fid == nil {
		return nil
	}
	*object = nil
	return check("fi_close", C.fi_close(fid))
}
