//go:build unix

package fabric

import "github.com/golci/golci/server"

// A Transfer is an accepted [server.Transfer] that has not ended.
type Transfer struct {
	// Peer is nil once the transfer has ended.
	Peer *Peer

	id   uint64
	lane lane
}

// A lane is a class of transfers with room of its own. Receives have one, since
// two peers whose Receives took all their room could never Send.
type lane int

const (
	outward lane = iota
	inward
	lanes
)

// Begin accepts the transfer with the given [server.Transfer.ID]. It returns
// nil if there is no room now, or p is shut.
func (p *Peer) Begin(id uint64) *Transfer { return p.begin(id, outward) }

// BeginReceive is [Peer.Begin] for a [server.Receive], which takes no room
// from the other transfers.
func (p *Peer) BeginReceive(id uint64) *Transfer { return p.begin(id, inward) }

func (p *Peer) begin(id uint64, l lane) *Transfer {
	h := p.hub
	if p.cause != nil || !admit(p.transfers[l], h.cfg.PeerTransfers, h.begun[l], h.cfg.Transfers) {
		return nil
	}
	if len(h.transfers.free) == 0 {
		h.transfers.add(new(Transfer))
	}
	t := h.transfers.get()
	t.Peer, t.id, t.lane = p, id, l
	p.transfers[l]++
	h.begun[l]++
	return t
}

// End frees t, and has the next [Hub.Finish] report its Done. A failure after
// Shut is reported as Shut's cause.
func (t *Transfer) End(err error) {
	p, h := t.Peer, t.Peer.hub
	if err != nil && p.cause != nil {
		err = p.cause
	}
	h.done = append(h.done, server.Done{ID: t.id, Err: err})
	t.Peer = nil
	p.transfers[t.lane]--
	h.begun[t.lane]--
	h.transfers.put(t)
}
