package proto

import "github.com/golci/golci/lci/internal/wire"

const (
	// overhead is the cost of a message beyond its payload.
	overhead = 256
	// maxWindow is enough credit to keep any server streaming.
	maxWindow = 8 << 20
	// budgetedPeers is the most peers that a budget's windows are shared among.
	budgetedPeers = 256
)

// budget bounds the memory that peers can make a device spend. It has four
// equal shares: the windows of all peers, messages held beyond those, active
// messages being pulled, and those in one queue.
//
// A peer spends credit on each payload that it sends unasked. It gets the
// credit back on arrival while the device holds less than a share, and after
// that only as the program takes its messages. A peer without credit waits for
// it, unless it has been told that it is throttled or needs more than one grant:
// then it makes offers, which leave the payload with it.
type budget struct {
	share, window int
	held          int
}

func newBudget(total, ranks int) budget {
	share := total / 4
	return budget{share: share, window: max(min(share/min(ranks, budgetedPeers), maxWindow), wire.MinWindow)}
}

// cost returns the credit that a payload of n bytes takes. A packet is less
// than twice as large as its contents, or smaller than the overhead.
func cost(n int) int { return 2*n + overhead }

// largestEager returns the largest payload that costs at most half a window.
// A peer that lacks the credit for one is thus owed more than half, and settle
// either pays or throttles it.
func largestEager(window int) int { return (window/2 - overhead) / 2 }

// charge notes the credit that p has spent on a message, after any hold.
func (d *Device) charge(p *peer, credit int) {
	if p.owed += credit; p.owed >= d.window/4 {
		d.settle(p)
	}
}

// hold notes that a message of p stays in the device.
func (d *Device) hold(p *peer, credit int) {
	p.HeldBytes += credit
	d.held += credit
}

// unhold undoes hold.
func (d *Device) unhold(p *peer, credit int) {
	p.HeldBytes -= credit
	d.held -= credit
	if p.throttling {
		d.settle(p)
	}
}

// settle returns what credit it can to p, in amounts worth a frame.
func (d *Device) settle(p *peer) {
	grant := p.owed
	if d.held >= d.share {
		grant -= p.HeldBytes
	}
	if grant < d.window/4 {
		grant = 0
	}
	p.owed -= grant
	throttling := p.owed >= d.window/4
	if grant == 0 && throttling == p.throttling {
		return
	}
	p.throttling = throttling
	arg := uint32(0)
	if throttling {
		arg = 1
	}
	d.control(p, wire.Head(wire.Credit, arg), uint64(grant), nil)
}
