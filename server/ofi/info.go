//go:build ofi && linux && cgo

//nolint:gocritic // it objects to the code that cgo generates
package ofi

// #include <stdlib.h>
// #include <netinet/in.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"github.com/golci/golci/server"
)

// Names that later headers have deprecated.
const (
	mrBasic     = 1 << 0  // FI_MR_BASIC
	modeLocalMR = 1 << 55 // FI_LOCAL_MR
)

// mrModes is every registration mode. Those that memory.go does not act on
// concern counters, collectives, GPUs, or pages that move while registered.
const mrModes = C.FI_MR_LOCAL | C.FI_MR_RAW | C.FI_MR_VIRT_ADDR | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY |
	C.FI_MR_ENDPOINT | C.FI_MR_MMU_NOTIFY | C.FI_MR_RMA_EVENT | C.FI_MR_HMEM

// find chooses a provider and a NIC, and describes the ablest endpoint that
// they have. The caller frees the description.
func find(opts server.Options) (offer, *C.struct_fi_info, error) {
	var offers []offer
	err := query(0, C.FI_PROGRESS_UNSPEC, func(info *C.struct_fi_info) {
		if o := offerOf(info); !slingshotDenies(o) {
			offers = append(offers, o)
		}
	})
	if err != nil {
		return offer{}, nil, fmt.Errorf("no provider has reliable datagrams (FI_PROVIDER=%q): %w", os.Getenv("FI_PROVIDER"), err)
	}
	chosen, err := choose(offers, opts)
	if err != nil {
		return offer{}, nil, err
	}
	wishes := []C.uint64_t{C.FI_RMA | C.FI_TAGGED, C.FI_RMA, C.FI_TAGGED, 0}
	if opts.NoRMA || chosen.traits().psm2 {
		wishes = slices.DeleteFunc(wishes, func(caps C.uint64_t) bool { return caps&C.FI_RMA != 0 })
	}
	progress := uint32(C.FI_PROGRESS_UNSPEC)
	if chosen.traits().psm2 {
		progress = C.FI_PROGRESS_AUTO
	}
	for _, caps := range wishes {
		var found *C.struct_fi_info
		err := query(caps, progress, func(info *C.struct_fi_info) {
			if found == nil && offerOf(info) == chosen {
				found = C.golci_ofi_dupinfo(info)
			}
		})
		if found != nil {
			return chosen, found, nil
		}
		if err != nil && !errors.Is(err, errno(C.FI_ENODATA)) {
			return offer{}, nil, err
		}
	}
	return offer{}, nil, fmt.Errorf("%s on %s has disappeared", chosen.provider, chosen.nic)
}

// query visits the reliable-datagram endpoints that have messages and caps.
func query(caps C.uint64_t, progress uint32, visit func(*C.struct_fi_info)) error {
	hints := C.golci_ofi_dupinfo(nil)
	if hints == nil {
		return check("fi_dupinfo", -C.FI_ENOMEM)
	}
	defer C.golci_ofi_freeinfo(hints)
	hints.caps = C.FI_MSG | caps
	hints.mode = C.FI_CONTEXT | C.FI_CONTEXT2
	hints.ep_attr._type = C.FI_EP_RDM
	hints.domain_attr.mr_mode = mrModes
	hints.domain_attr.threading = C.FI_THREAD_DOMAIN
	C.golci_ofi_set_progress(hints.domain_attr, progress)
	hints.domain_attr.resource_mgmt = C.FI_RM_ENABLED

	var list *C.struct_fi_info
	if err := check("fi_getinfo", C.golci_ofi_getinfo(hints, &list)); err != nil {
		return err
	}
	defer C.golci_ofi_freeinfo(list)
	for info := list; info != nil; info = info.next {
		visit(info)
	}
	return nil
}

func offerOf(info *C.struct_fi_info) offer {
	o := offer{
		provider: C.GoString(info.fabric_attr.prov_name),
		version:  int(info.fabric_attr.prov_version >> 16),
		fabric:   C.GoString(info.fabric_attr.name),
		nic:      C.GoString(info.domain_attr.name),
	}
	switch {
	case info.src_addr == nil:
	case info.addr_format == C.FI_SOCKADDR_IN:
		o.addr = netip.AddrFrom4(*(*[4]byte)(unsafe.Pointer(&(*C.struct_sockaddr_in)(info.src_addr).sin_addr)))
	case info.addr_format == C.FI_SOCKADDR_IN6:
		o.addr = netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&(*C.struct_sockaddr_in6)(info.src_addr).sin6_addr)))
	}
	return o
}

// authorize gives info the key that admits it to the job's network.
func authorize(info *C.struct_fi_info, o offer, opts server.Options) error {
	switch {
	case o.traits().uuid:
		setKey(&info.ep_attr.auth_key, &info.ep_attr.auth_key_size, opts.Job[:])
	case o.core() == "cxi":
		key, err := slingshotKey(o.nic, opts.VNI)
		if key == nil {
			return err
		}
		setKey(&info.domain_attr.auth_key, &info.domain_attr.auth_key_size, key)
		setKey(&info.ep_attr.auth_key, &info.ep_attr.auth_key_size, key)
	}
	return nil
}

// setKey replaces a key of an fi_info, which owns it.
func setKey(field **C.uint8_t, size *C.size_t, key []byte) {
	C.free(unsafe.Pointer(*field))
	*field, *size = (*C.uint8_t)(C.CBytes(key)), C.size_t(len(key))
}

// registrationMode returns the mode bits of info, with the old names expanded.
func registrationMode(info *C.struct_fi_info) C.int {
	mode := info.domain_attr.mr_mode
	if mode&mrBasic != 0 {
		mode |= C.FI_MR_VIRT_ADDR | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY
	}
	if info.mode&modeLocalMR != 0 {
		mode |= C.FI_MR_LOCAL
	}
	return mode
}

// tagMask returns the bits that a tag may use, or zero if a token does not fit.
func tagMask(info *C.struct_fi_info) uint64 {
	width := bits.Len64(uint64(info.ep_attr.mem_tag_format))
	if info.caps&C.FI_TAGGED == 0 || width < server.TokenBits {
		return 0
	}
	return 1<<width - 1
}
