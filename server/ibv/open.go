//go:build ibv && linux && cgo

package ibv

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/golci/golci/internal/dl"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

const (
	name = "ibv"

	packetSize = 8 << 10
	// inboxSlots is the size of the shared receive queue.
	inboxSlots = 128
	// batch is the most completions that one Poll takes. It leaves half of the
	// inbox posted.
	batch = inboxSlots / 2
	// sendDepth is the size of a connection's send queue.
	sendDepth = 128
	// maxInline fills a request of 256 bytes on NVIDIA's adapters.
	maxInline = 220
	// fenceSize is the bytes after the inbox that fences read from and into.
	fenceSize = 8
)

// Open opens the best port that opts permits, for one device.
func Open(opts server.Options) (server.Server, error) {
	if err := load(); err != nil {
		return nil, fmt.Errorf("ibv: %w", err)
	}
	s := &verbsServer{opts: opts, conns: make([]atomic.Pointer[conn], opts.Size)}
	var err error
	// Listing the devices loads their providers.
	dl.KeepSignals(func() { err = s.openAdapter() })
	if err == nil {
		err = s.openQueues()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("ibv: %w", err), s.Close())
	}
	g := s.port.gids[0]
	opts.Logger.Debug("ibv: open", "port", s.port.String(), "gid", g.addr, "index", g.index, "mtu", s.port.mtu)
	return s, nil
}

func (s *verbsServer) openAdapter() (err error) {
	adapters, ports, problems := openAdapters()
	if s.port, err = choosePort(ports, s.opts); err != nil {
		err = errors.Join(err, problems)
	}
	for name, a := range adapters {
		if name == s.port.device {
			s.adapter = a
		} else {
			s.warn(a.close())
		}
	}
	return err
}

func (s *verbsServer) openQueues() (err error) {
	attr, peers := &s.adapter.attr, max(s.opts.Size-1, 1)
	if s.room, err = newBudget(peers, int(attr.max_cqe)-inboxSlots); err != nil {
		return err
	}
	if err = s.queues.create(s.adapter, inboxSlots+s.room.total(peers), inboxSlots); err != nil {
		return err
	}
	s.hub, err = fabric.NewHub(s.opts, fabric.Config{
		PacketSize: packetSize,
		Packets:    64, PeerPackets: 32,
		Transfers: 512, PeerTransfers: 32,
		Expose: func(mem []byte) (uintptr, error) {
			r, err := s.keep(mem, 0)
			if err != nil {
				return 0, err
			}
			return uintptr(r.lkey()), nil
		},
		Register:   s.register,
		Deregister: s.deregister,
		Shut:       func(p *fabric.Peer) { s.warn(s.conn(p).qp.halt()) },
		Abort:      func(p *fabric.Peer) bool { return s.conn(p).abort() },
	})
	if err != nil {
		return err
	}

	if s.inbox, err = fabric.Alloc(inboxSlots*packetSize + fenceSize); err != nil {
		return err
	}
	inbox, err := s.keep(s.inbox, server.LocalWrite)
	if err != nil {
		return err
	}
	s.inboxKey = inbox.lkey()
	fence, err := s.keep(s.fenceBytes(), server.RemoteRead)
	if err != nil {
		return err
	}

	p, g := s.port, s.port.gids[0]
	s.hello = hello{
		Job: s.opts.Job, GID: g.addr.As16(), LID: p.lid, MTU: uint16(p.mtu), MaxMessage: p.maxMessage,
		Reads:    uint8(min(attr.max_qp_rd_atom, attr.max_qp_init_rd_atom, 16)),
		Ethernet: p.ethernet, Routable: g.routable, NeedsGRH: p.needsGRH, RMA: !s.opts.NoRMA,
		Fence: remote{uint64(fabric.Address(s.fenceBytes())), fence.rkey()},
	}
	for slot := range inboxSlots {
		s.spent = append(s.spent, slot)
	}
	s.refillInbox()
	s.cross(nil, false)
	return s.broken
}

// keep registers the server's own memory until Close.
func (s *verbsServer) keep(mem []byte, access server.Access) (registration, error) {
	r, err := s.queues.register(mem, access)
	if err == nil {
		s.kept = append(s.kept, r)
	}
	return r, err
}

// Close also undoes an Open that failed.
func (s *verbsServer) Close() error {
	var errs []error
	for i := range s.conns {
		if c := s.conns[i].Load(); c != nil && !c.destroyed {
			errs = append(errs, c.qp.destroy())
		}
	}
	for _, r := range s.kept {
		errs = append(errs, r.close())
	}
	if s.hub != nil {
		errs = append(errs, s.hub.Close())
	}
	errs = append(errs, s.queues.destroy())
	if s.inbox != nil {
		errs = append(errs, fabric.Free(s.inbox))
	}
	if s.adapter != nil {
		errs = append(errs, s.adapter.close())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("ibv: %w", err)
	}
	return nil
}
