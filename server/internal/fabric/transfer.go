//go:build unix

package fabric

import (
	"iter"

	"github.com/golci/golci/server"
)

// A Transfer is an accepted [server.Transfer] that has not ended.
type Transfer struct {
	// Index is constant, and names the transfer to [Hub.Transfer]. Indexes
	// are dense, and below [Config.Transfers] plus the number of peers.
	Index int
	// Peer is nil once the transfer has ended.
	Peer *Peer

	id uint64
}

// Begin accepts the transfer with the given [server.Transfer.ID]. It returns
// nil if there is no room now, or p is shut.
func (p *Peer) Begin(id uint64) *Transfer {
	h := p.hub
	if p.cause != nil || !admit(p.transfers, h.cfg.PeerTransfers, h.transfers.used(), h.cfg.Transfers) {
		return nil
	}
	if len(h.transfers.free) == 0 {
		h.transfers.add(&Transfer{Index: len(h.transfers.all)})
	}
	t := h.transfers.get()
	t.Peer, t.id = p, id
	p.transfers++
	return t
}

// Transfer returns the transfer with the given index.
func (h *Hub) Transfer(index int) *Transfer { return h.transfers.all[index] }

// End frees t, and has the next [Hub.Finish] report its Done. A failure after
// Shut is reported as Shut's cause.
func (t *Transfer) End(err error) {
	p, h := t.Peer, t.Peer.hub
	if err != nil && p.cause != nil {
		err = p.cause
	}
	h.done = append(h.done, server.Done{ID: t.id, Err: err})
	t.Peer = nil
	p.transfers--
	h.transfers.put(t)
}

// Transfers yields p's open transfers. The loop may end them.
func (p *Peer) Transfers() iter.Seq[*Transfer] {
	return func(yield func(*Transfer) bool) {
		for _, t := range p.hub.transfers.all {
			if t.Peer == p && !yield(t) {
				return
			}
		}
	}
}
