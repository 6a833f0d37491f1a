//go:build ofi && linux && cgo

package ofi

// #include "shim.h"
import "C"

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

// A hello is what peers tell each other, followed by their endpoint's name.
type hello struct {
	Provider    [48]byte
	AddrFormat  uint32
	PacketSize  uint32
	MaxTransfer uint32
	RMA, Tagged bool
	// Salt is XORed with the token of each Send to this endpoint, so that
	// nobody outside the job can guess a tag.
	Salt uint64
	// Process, if not zero, rules out transfers with peers that have the same.
	Process uint64
}

// maxTransfer is the longest transfer: more would be no faster.
const maxTransfer = 1 << 30

// processID is unique to this process. Tests clear it.
var processID = random() | 1

func newHello(o offer, info *C.struct_fi_info) hello {
	longest := uint32(min(info.ep_attr.max_msg_size, maxTransfer))
	h := hello{
		AddrFormat:  uint32(info.addr_format),
		PacketSize:  min(uint32(cmp.Or(o.traits().packet, maxPacket)), longest),
		MaxTransfer: longest,
		RMA:         info.caps&C.FI_RMA != 0,
		Tagged:      tagMask(info) != 0,
		Salt:        random() & tagMask(info),
	}
	copy(h.Provider[:], o.provider)
	if o.traits().losesSiblings {
		h.Process = processID
	}
	return h
}

func (h hello) String() string {
	return fmt.Sprintf("%s with address format %d and packets of %d bytes", bytes.TrimRight(h.Provider[:], "\x00"), h.AddrFormat, h.PacketSize)
}

// bulk returns the best kind of transfer that both sides have.
func (h hello) bulk(peer hello) server.Bulk {
	switch {
	case h.Process != 0 && h.Process == peer.Process:
		return server.NoBulk
	case h.RMA && peer.RMA:
		return server.RMA
	case h.Tagged && peer.Tagged:
		return server.Tokens
	}
	return server.NoBulk
}

// accept parses a peer's message, and checks that the two can talk.
func (h hello) accept(msg []byte) (peer hello, name []byte, err error) {
	n, err := binary.Decode(msg, binary.LittleEndian, &peer)
	if err != nil || n == len(msg) || peer.MaxTransfer < peer.PacketSize {
		return peer, nil, fmt.Errorf("its %d bytes do not describe an endpoint", len(msg))
	}
	if peer.Provider != h.Provider || peer.AddrFormat != h.AddrFormat || peer.PacketSize != h.PacketSize {
		return peer, nil, fmt.Errorf("it uses %v, and this rank %v: set FI_PROVIDER and the NIC alike", peer, h)
	}
	return peer, msg[n:], nil
}

// Link makes no call to the library, which has one caller at a time.
func (s *ofiServer) Link(ctx context.Context, rank int, sock net.Conn) (server.Conn, error) {
	c, err := s.link(ctx, rank, sock)
	if err != nil {
		return nil, fmt.Errorf("ofi: link to rank %d: %w", rank, err)
	}
	return c, nil
}

func (s *ofiServer) link(ctx context.Context, rank int, sock net.Conn) (*conn, error) {
	msg, err := binary.Append(nil, binary.LittleEndian, s.hello)
	if err != nil {
		return nil, err
	}
	if msg, err = fabric.Exchange(ctx, sock, append(msg, s.name...)); err != nil {
		return nil, err
	}
	peer, name, err := s.hello.accept(msg)
	if err != nil {
		return nil, err
	}
	caps := server.Caps{
		Server:      "ofi",
		Bulk:        s.hello.bulk(peer),
		MaxTransfer: int(min(s.hello.MaxTransfer, peer.MaxTransfer)),
		Gather:      true,
	}
	if s.traits.noRendezvous && caps.Bulk == server.Tokens {
		caps.MaxTransfer = int(s.hello.PacketSize)
	}
	if s.traits.software {
		caps.MinRMA = s.hub.MaxFrame()
	}
	return &conn{Peer: s.hub.NewPeer(rank, caps), s: s, name: name, salt: peer.Salt}, nil
}
