//go:build ibv && linux && cgo

package ibv

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"unsafe"

	"github.com/golci/golci/internal/dl"
)

const libraryName = "libibverbs.so.1"

// load binds the library's functions.
var load = sync.OnceValue(func() error {
	lib, err := dl.Open(libraryName)
	if err != nil {
		return err
	}
	f := &C.lv
	return lib.Bind(dl.Funcs{
		"ibv_get_device_list":      &f.get_device_list,
		"ibv_free_device_list":     &f.free_device_list,
		"ibv_open_device":          &f.open_device,
		"ibv_close_device":         &f.close_device,
		"ibv_query_device":         &f.query_device,
		"ibv_query_port":           &f.query_port,
		"_ibv_query_gid_ex":        &f.query_gid,
		"ibv_alloc_pd":             &f.alloc_pd,
		"ibv_dealloc_pd":           &f.dealloc_pd,
		"ibv_reg_mr":               &f.reg_mr,
		"ibv_dereg_mr":             &f.dereg_mr,
		"ibv_create_comp_channel":  &f.create_comp_channel,
		"ibv_destroy_comp_channel": &f.destroy_comp_channel,
		"ibv_create_cq":            &f.create_cq,
		"ibv_destroy_cq":           &f.destroy_cq,
		"ibv_get_cq_event":         &f.get_cq_event,
		"ibv_ack_cq_events":        &f.ack_cq_events,
		"ibv_create_srq":           &f.create_srq,
		"ibv_destroy_srq":          &f.destroy_srq,
		"ibv_create_qp":            &f.create_qp,
		"ibv_modify_qp":            &f.modify_qp,
		"ibv_destroy_qp":           &f.destroy_qp,
		"ibv_wc_status_str":        &f.wc_status_str,
	})
})

func check(what string, errno C.int) error {
	if errno == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", what, syscall.Errno(errno))
}

// orUnknown returns errno, which not every provider sets when it fails.
func orUnknown(errno error) error { return cmp.Or(errno, error(syscall.EIO)) }

// An adapter is an open device.
type adapter struct {
	context *C.struct_ibv_context
	attr    C.struct_ibv_device_attr
}

// openAdapters opens the devices that can make reliable connections without a
// connection manager, and lists their ports. problems says what went wrong with
// any others.
func openAdapters() (adapters map[string]*adapter, ports []port, problems error) {
	var n C.int
	list, errno := C.lv_devices(&n)
	if list == nil {
		return nil, nil, fmt.Errorf("list devices: %w", orUnknown(errno))
	}
	defer C.lv_free_devices(list)

	adapters = make(map[string]*adapter)
	for _, device := range unsafe.Slice(list, n) {
		name := C.GoString(&device.name[0])
		if device.transport_type != C.IBV_TRANSPORT_IB {
			problems = errors.Join(problems, fmt.Errorf("%s is neither InfiniBand nor RoCE", name))
			continue
		}
		context, errno := C.lv_open(device)
		if context == nil {
			problems = errors.Join(problems, fmt.Errorf("open %s: %w", name, orUnknown(errno)))
			continue
		}
		a := &adapter{context: context}
		adapters[name] = a
		problems = errors.Join(problems, check("query "+name, C.lv_query_device(context, &a.attr)))
		for number := 1; number <= int(a.attr.phys_port_cnt); number++ {
			p, err := a.port(name, number)
			if problems = errors.Join(problems, err); err == nil {
				ports = append(ports, p)
			}
		}
	}
	return adapters, ports, problems
}

func (a *adapter) port(device string, number int) (port, error) {
	p := port{device: device, number: number}
	var attr C.struct_ibv_port_attr
	if err := check("query "+p.String(), C.lv_query_port(a.context, C.int(number), &attr)); err != nil {
		return p, err
	}
	p.active = attr.state == C.IBV_PORT_ACTIVE
	p.ethernet = attr.link_layer == C.IBV_LINK_LAYER_ETHERNET
	p.needsGRH = attr.flags&C.IBV_QPF_GRH_REQUIRED != 0
	p.lid, p.mtu, p.maxMessage = uint16(attr.lid), 128<<attr.active_mtu, uint32(attr.max_msg_sz)
	p.rate = linkRate(int(attr.active_width), int(attr.active_speed))
	// A path names its GID in one byte. Unused entries give an error.
	for index := range min(int(attr.gid_tbl_len), 256) {
		var entry C.struct_ibv_gid_entry
		if C.lv_query_gid(a.context, C.int(number), C.int(index), &entry) != 0 {
			continue
		}
		g := gid{index: index, addr: netip.AddrFrom16(entry.gid), routable: entry.gid_type == C.IBV_GID_TYPE_ROCE_V2}
		if nic, err := net.InterfaceByIndex(int(entry.ndev_ifindex)); err == nil {
			g.nic = nic.Name
		}
		p.gids = append(p.gids, g)
	}
	return p, nil
}

func (a *adapter) close() error { return check("close the device", C.lv_close(a.context)) }
