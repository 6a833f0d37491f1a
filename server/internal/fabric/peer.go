//go:build unix

package fabric

import (
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/frames"
)

// A Peer is all of a [server.Conn] but Transfer.
type Peer struct {
	hub  *Hub
	rank int
	caps server.Caps

	filling   *Packet    // staged, and open to more frames
	seq       uint32     // of the next packet
	packets   int        // held now
	transfers [lanes]int // open now

	cause   error
	polls   int // since Shut
	drained bool
}

// NewPeer returns the connection to rank. It fills in caps.MaxFrame, and
// caps.Eager if that is zero or larger. Alone among the Hub's methods, it may
// be called beside the others.
func (h *Hub) NewPeer(rank int, caps server.Caps) *Peer {
	caps.MaxFrame = h.MaxFrame()
	if caps.Eager == 0 || caps.Eager > caps.MaxFrame {
		caps.Eager = caps.MaxFrame
	}
	return &Peer{hub: h, rank: rank, caps: caps}
}

// Rank returns the peer's rank.
func (p *Peer) Rank() int { return p.rank }

// Err returns the cause given to Shut, or nil before that.
func (p *Peer) Err() error { return p.cause }

// Heard reports whether a packet of the peer has been delivered.
func (p *Peer) Heard() bool { return p.hub.inbound[p.rank].heard }

// Caps implements [server.Conn].
func (p *Peer) Caps() server.Caps { return p.caps }

// Start implements [server.Conn].
func (p *Peer) Start() {
	p.hub.peers[p.rank] = p
	if err := p.hub.inbound[p.rank].err; err != nil {
		p.Shut(err)
	}
}

// Send implements [server.Conn].
func (p *Peer) Send(head uint32, tag uint64, body []byte) bool {
	pk := p.filling
	if pk == nil || !frames.Fits(pk.Data, len(body)) {
		if len(body) > p.caps.MaxFrame {
			panic("fabric: frame longer than MaxFrame")
		}
		if pk = p.nextPacket(); pk == nil {
			return false
		}
	}
	pk.Data = frames.Append(pk.Data, head, tag, body)
	return true
}

// Shut implements [server.Conn]. A server calls it too, on a failure.
func (p *Peer) Shut(cause error) {
	if p.cause != nil {
		return
	}
	h := p.hub
	p.cause, p.filling = cause, nil
	h.shut = append(h.shut, p)
	if h.cfg.Shut != nil {
		h.cfg.Shut(p)
	}
}

// base finds the Peer in a Conn that embeds it.
func (p *Peer) base() *Peer { return p }
