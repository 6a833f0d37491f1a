//go:build unix

package fabric

import (
	"encoding/binary"
	"fmt"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// maxAhead bounds how far a packet may be ahead of its turn, and with that the
// memory which waits for a missing one.
const maxAhead = 1 << 14

// inbound is the receiving half of a connection. It works before Start.
type inbound struct {
	next        uint32            // the packet whose turn it is
	early       map[uint32][]byte // the frames of packets ahead of their turn
	err         error             // what was wrong with a packet; no later one counts
	heard, down bool
}

// Deliver appends the frames of an arrived packet to ev. They alias packet,
// which the server leaves alone until its next Poll or Arm. A packet from
// outside the job, or from a peer that is down, is dropped. One ahead of its
// turn is copied and waits. A malformed one shuts its sender.
func (h *Hub) Deliver(ev *server.Events, packet []byte) {
	if len(packet) < headerSize || [rankOffset]byte(packet) != h.opts.Job {
		return
	}
	rank := binary.LittleEndian.Uint32(packet[rankOffset:])
	if uint64(rank) >= uint64(len(h.inbound)) || int(rank) == h.opts.Rank {
		return
	}
	in := &h.inbound[rank]
	if in.down || in.err != nil {
		return
	}
	seq, body := binary.LittleEndian.Uint32(packet[seqOffset:]), packet[headerSize:]
	var err error
	if seq == in.next {
		err = h.parse(ev, int32(rank), in, body)
	} else {
		err = h.hold(in, seq, body)
	}
	if err != nil {
		in.err, in.early = fmt.Errorf("bad packet from rank %d: %w", rank, err), nil
		if p := h.peers[rank]; p != nil {
			p.Shut(in.err)
		}
	}
}

// parse reports the packet whose turn it is, and those that waited for it.
func (h *Hub) parse(ev *server.Events, rank int32, in *inbound, body []byte) (err error) {
	for {
		if ev.Frames, err = frames.ParsePacket(ev.Frames, rank, body, h.MaxFrame()); err != nil {
			return err
		}
		in.next, in.heard = in.next+1, true
		if len(in.early) == 0 {
			return nil
		}
		var ok bool
		if body, ok = in.early[in.next]; !ok {
			return nil
		}
		delete(in.early, in.next)
		h.lent = append(h.lent, body)
	}
}

func (h *Hub) hold(in *inbound, seq uint32, body []byte) error {
	if _, twice := in.early[seq]; twice || seq-in.next > maxAhead {
		return fmt.Errorf("number %d came while %d was due", seq, in.next)
	}
	if in.early == nil {
		in.early = make(map[uint32][]byte)
	}
	var buf []byte
	if last := len(h.spare) - 1; last >= 0 {
		buf, h.spare = h.spare[last], h.spare[:last]
	}
	in.early[seq] = append(buf[:0], body...)
	return nil
}

// recycle frees the copies behind the frames of the Poll before this one.
func (h *Hub) recycle() {
	keep := min(len(h.returned), max(h.cfg.Packets-len(h.spare), 0))
	h.spare = append(h.spare, h.returned[:keep]...)
	clear(h.returned)
	h.returned, h.lent = h.lent, h.returned[:0]
}
