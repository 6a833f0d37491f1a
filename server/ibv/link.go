//go:build ibv && linux && cgo

package ibv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

// A hello is what each side of a link tells the other.
type hello struct {
	Job        [16]byte
	Pair, PSN  uint32
	GID        [16]byte
	LID, MTU   uint16
	MaxMessage uint32
	Reads      uint8 // how many may be under way in each direction
	Ethernet   bool
	Routable   bool
	NeedsGRH   bool
	RMA        bool
	Fence      remote
}

// A path is what two hellos have in common.
type path struct {
	mtu, reads, maxTransfer int
	global                  bool // packets carry GIDs
	rma                     bool
}

func (h *hello) network() string {
	switch {
	case !h.Ethernet:
		return "InfiniBand"
	case !h.Routable:
		return "RoCE v1"
	case netip.AddrFrom16(h.GID).Is4In6():
		return "RoCE v2 on IPv4"
	}
	return "RoCE v2 on IPv6"
}

// agree gives the same path on both sides.
func agree(mine, theirs *hello) (path, error) {
	switch {
	case mine.Job != theirs.Job:
		return path{}, errors.New("the peer is not a verbs server of this job")
	case mine.network() != theirs.network():
		return path{}, fmt.Errorf("this side is on %s and the peer on %s", mine.network(), theirs.network())
	case !slices.Contains([]uint16{256, 512, 1024, 2048, 4096}, theirs.MTU):
		return path{}, fmt.Errorf("the peer's MTU of %d is not one of InfiniBand's", theirs.MTU)
	}
	const subnet = 8 // bytes at the start of a GID
	p := path{
		mtu:         int(min(mine.MTU, theirs.MTU)),
		reads:       int(min(mine.Reads, theirs.Reads)),
		maxTransfer: int(min(mine.MaxMessage, theirs.MaxMessage, 1<<30)),
		global: mine.Ethernet || mine.NeedsGRH || theirs.NeedsGRH ||
			[subnet]byte(mine.GID[:]) != [subnet]byte(theirs.GID[:]),
	}
	p.rma = mine.RMA && theirs.RMA && p.reads > 0 && p.maxTransfer > 0
	return p, nil
}

func parseHello(data []byte) (*hello, error) {
	h := new(hello)
	if n, err := binary.Decode(data, binary.LittleEndian, h); err != nil || n != len(data) {
		return nil, errors.New("the peer is not a verbs server")
	}
	return h, nil
}

func (s *verbsServer) Link(ctx context.Context, peer int, sock net.Conn) (server.Conn, error) {
	qp, err := s.queues.createPair()
	if err != nil {
		return nil, fmt.Errorf("ibv: link to rank %d: %w", peer, err)
	}
	c := &conn{s: s, qp: qp}
	if err := c.link(ctx, peer, sock); err != nil {
		return nil, fmt.Errorf("ibv: link to rank %d: %w", peer, errors.Join(err, qp.destroy()))
	}
	s.conns[peer].Store(c)
	s.linked.Store(true)
	return c, nil
}

func (c *conn) link(ctx context.Context, peer int, sock net.Conn) error {
	s := c.s
	mine := s.hello
	// The generator is seeded by the system and cryptographically strong.
	mine.Pair, mine.PSN = c.qp.number(), rand.Uint32N(1<<24)
	data, err := binary.Append(nil, binary.LittleEndian, &mine)
	if err != nil {
		return err
	}
	if data, err = fabric.Exchange(ctx, sock, data); err != nil {
		return err
	}
	theirs, err := parseHello(data)
	if err != nil {
		return err
	}
	p, err := agree(&mine, theirs)
	if err != nil {
		return err
	}
	if err := c.qp.connect(s.port, &mine, theirs, p); err != nil {
		return err
	}

	caps := server.Caps{Server: name, Gather: true}
	if p.rma {
		caps.Bulk, caps.MaxTransfer = server.RMA, p.maxTransfer
	}
	c.Peer, c.fence = s.hub.NewPeer(peer, caps), theirs.Fence
	// Neither side may send before the other can receive.
	_, err = fabric.Exchange(ctx, sock, nil)
	return err
}
