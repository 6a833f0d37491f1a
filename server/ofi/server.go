//go:build ofi && linux && cgo

package ofi

// #cgo LDFLAGS: -ldl
// #include "sever.h"
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"syscall"

	"github.com/golci/golci/internal/dl"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

const (
	// maxPacket is below the size at which providers start a rendezvous.
	maxPacket = 15 << 10
	// inPackets are posted, or back the frames of the last Poll.
	inPackets = 64
	// outPackets and maxTransfers are shared by all peers, and one peer gets a
	// quarter, so that a few stalled ones cannot fill the provider's queues.
	outPackets   = 64
	maxTransfers = 128
	peerShare    = 4
)

type ofiServer struct {
	endpoint
	traits traits
	family family
	psm2   psm2State
	log    *slog.Logger
	hub    *fabric.Hub
	hello  hello

	conns []*conn // by rank, from Start until the Down
	live  int     // how many those are

	ops      operations
	inbox    []byte       // the memory of the incoming packets
	lent     []*operation // incoming packets behind the frames of the last Poll
	outgoing int          // operations that carry data out, and have not ended
	purge    bool         // staged operations may belong to shut peers
	fault    error        // why the endpoint was stopped before Close

	starvation starvation
}

// Open loads libfabric and opens an endpoint on the first provider that the
// library lists, which FI_PROVIDER narrows, and that opts permits.
func Open(opts server.Options) (server.Server, error) {
	process.Lock()
	defer process.Unlock()
	s := &ofiServer{log: opts.Logger, conns: make([]*conn, opts.Size)}
	var err error
	dl.KeepSignals(func() {
		err = s.withPSM2(opts, func() error { return s.open(opts) })
		if err != nil {
			err = errors.Join(err, s.release())
		}
	})
	if err != nil {
		return nil, fmt.Errorf("ofi: %w", err)
	}
	s.join(opts)
	return s, nil
}

func (s *ofiServer) open(opts server.Options) error {
	if err := load(); err != nil {
		return err
	}
	o, info, err := find(opts)
	if err != nil {
		return err
	}
	if err := authorize(info, o, opts); err != nil {
		C.golci_ofi_freeinfo(info)
		return err
	}
	s.info, s.traits = info, o.traits()
	// Beyond the shared room, each peer may hold a packet, a transfer that goes
	// out and one that comes in.
	completions := inPackets + outPackets + 2*maxTransfers + 3*opts.Size
	if err := s.endpoint.open(s.traits, opts, completions); err != nil {
		return fmt.Errorf("%s on %s: %w", o.provider, o.nic, err)
	}
	s.hello = newHello(o, info)
	size := int(s.hello.PacketSize)
	if size < server.MinFrame+fabric.Overhead {
		return fmt.Errorf("%s carries messages of only %d bytes", o.provider, size)
	}
	s.hub, err = fabric.NewHub(opts, fabric.Config{
		PacketSize: size,
		Packets:    outPackets, PeerPackets: outPackets / peerShare,
		Transfers: maxTransfers, PeerTransfers: maxTransfers / peerShare,
		Expose:     s.expose,
		Register:   s.registerRegion,
		Deregister: func(r *fabric.Region) { s.warn(s.deregisterRegion(r)) },
		Shut: func(p *fabric.Peer) {
			if s.purge = true; opts.Shortage != nil && errors.Is(p.Err(), errno(C.FI_EMFILE)) {
				opts.Shortage(syscall.EMFILE)
			}
		},
		Abort: func(p *fabric.Peer) bool { return s.conns[p.Rank()].settled() },
	})
	if err != nil {
		return err
	}
	s.log.Debug("opened a libfabric endpoint", "provider", o.provider, "nic", o.nic, "rma", s.hello.RMA, "tagged", s.hello.Tagged,
		"mr_mode", fmt.Sprintf("%#x", s.mode), "descriptor", s.fd >= 0)
	return s.openInbox(size)
}

// openInbox posts the incoming packets.
func (s *ofiServer) openInbox(size int) (err error) {
	n := int(min(inPackets, max(s.info.rx_attr.size/2, 1)))
	if s.inbox, err = fabric.Alloc(n * size); err != nil {
		return err
	}
	desc, err := s.expose(s.inbox)
	if err != nil {
		return err
	}
	for i := range n {
		s.ops.stage(s.ops.get(C.OP_PACKET_IN, nil, s.inbox[i*size:][:size], desc))
	}
	s.Flush()
	return s.fault
}

func (s *ofiServer) Register(buf []byte, access server.Access) (server.Memory, error) {
	if s.stopped() {
		return nil, s.fault
	}
	return s.hub.Register(buf, access)
}

func (s *ofiServer) Close() error {
	process.Lock()
	defer process.Unlock()
	if err := s.leave(); err != nil {
		return fmt.Errorf("ofi: %w", err)
	}
	return nil
}

// release frees whatever is open: first the library's objects, then the memory
// that they used.
func (s *ofiServer) release() error {
	var errs []error
	if s.c != nil {
		errs = append(errs, s.halt())
		for _, op := range s.ops.all {
			s.unmap(op)
		}
		// Some providers leak their own objects with a discarded operation, and then
		// refuse to close the domain. Nothing is left that could touch a buffer.
		if err := s.close(); errors.Is(err, errno(C.FI_EBUSY)) {
			s.log.Debug("libfabric keeps a domain open", "err", err)
		} else {
			errs = append(errs, err)
		}
	}
	s.ops.close()
	s.psm2.release()
	if s.hub != nil {
		errs = append(errs, s.hub.Close())
	}
	if s.inbox != nil {
		errs = append(errs, fabric.Free(s.inbox))
		s.inbox = nil
	}
	return errors.Join(errs...)
}

// halt stops the endpoint. Nothing drives it afterwards.
func (s *ofiServer) halt() error {
	// Closing one connection drives the others, so any open read may get halfway.
	if s.traits.halfReads && s.c.ep != nil && slices.ContainsFunc(s.ops.all, (*operation).pulls) &&
		!bool(C.golci_ofi_sever(s.c.cq, C.int(s.fd))) {
		// Such a provider touches no buffer unless it is driven.
		s.log.Warn("left a libfabric endpoint open, since closing it during a read can crash libfabric before 1.18")
		s.abandon()
	}
	return s.stop()
}

// warn logs an error that no caller can be given.
func (s *ofiServer) warn(err error) {
	if err != nil {
		s.log.Warn("libfabric reports an error", "err", err)
	}
}
