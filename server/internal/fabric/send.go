//go:build unix

package fabric

import (
	"encoding/binary"

	"github.com/golci/golci/server/internal/frames"
)

// A packet is a header and then frames. The header holds the job, and in
// little-endian order the sender's rank and the packet's number on its
// connection.
const (
	rankOffset = 16
	seqOffset  = rankOffset + 4
	headerSize = seqOffset + 4

	// Overhead is what a packet with one frame takes beyond that frame's body.
	Overhead = headerSize + frames.HeaderSize
)

// extraPackets is how many packets are added when stalled peers hold them all.
const extraPackets = 8

// A Packet is an outgoing packet.
type Packet struct {
	// Index is constant, and names the packet to [Hub.Packet].
	Index int
	// Key is what [Config.Expose] returned for the packet's memory.
	Key uintptr
	// Peer is the destination.
	Peer *Peer
	// Data lies outside the Go heap.
	Data []byte
}

// Packet returns the packet with the given index.
func (h *Hub) Packet(index int) *Packet { return h.packets.all[index] }

// Release frees a packet that the library has finished with.
func (pk *Packet) Release() {
	p := pk.Peer
	pk.Peer = nil
	p.packets--
	p.hub.packets.put(pk)
}

// Take returns the packets filled since the last Take, each peer's in order.
// They are the server's until it releases them. They may be posted, and may
// arrive, in any order. The slice is valid until the next Take.
func (h *Hub) Take() []*Packet {
	h.taken = h.taken[:0]
	for _, pk := range h.staged {
		pk.Peer.filling = nil
		if pk.Peer.cause != nil {
			pk.Release()
			continue
		}
		h.taken = append(h.taken, pk)
	}
	h.staged = h.staged[:0]
	return h.taken
}

// Borrow returns an empty packet for the server's own use, which counts against
// p until it is released. It returns nil if there is no room now, or p is shut.
func (p *Peer) Borrow() *Packet {
	if !p.HasRoom() {
		return nil
	}
	h := p.hub
	if len(h.packets.free) == 0 {
		if err := h.addPackets(extraPackets); err != nil {
			p.Shut(err)
			return nil
		}
	}
	pk := h.packets.get()
	pk.Peer, pk.Data = p, pk.Data[:0]
	p.packets++
	return pk
}

// HasRoom reports whether p may take another packet.
func (p *Peer) HasRoom() bool {
	h := p.hub
	return p.cause == nil && admit(p.packets, h.cfg.PeerPackets, h.packets.used(), h.cfg.Packets)
}

// nextPacket stages a packet for p to fill with frames, if there is room.
func (p *Peer) nextPacket() *Packet {
	pk := p.Borrow()
	if pk == nil {
		return nil
	}
	h := p.hub
	pk.Data = pk.Data[:headerSize]
	*(*[rankOffset]byte)(pk.Data) = h.opts.Job
	binary.LittleEndian.PutUint32(pk.Data[rankOffset:], uint32(h.opts.Rank))
	binary.LittleEndian.PutUint32(pk.Data[seqOffset:], p.seq)
	p.seq++
	p.filling = pk
	h.staged = append(h.staged, pk)
	return pk
}

// admit reports whether a peer that holds held of something, and may hold
// limit, gets one more while all peers hold used of the shared ones.
func admit(held, limit, used, shared int) bool {
	return held == 0 || held < limit && used < shared
}

func (h *Hub) addPackets(n int) error {
	size := h.cfg.PacketSize
	mem, err := Alloc(n * size)
	if err != nil {
		return err
	}
	h.chunks = append(h.chunks, mem)
	var key uintptr
	if h.cfg.Expose != nil {
		if key, err = h.cfg.Expose(mem); err != nil {
			return err
		}
	}
	for ; len(mem) >= size; mem = mem[size:] {
		h.packets.add(&Packet{Index: len(h.packets.all), Key: key, Data: mem[:0:size]})
	}
	return nil
}
