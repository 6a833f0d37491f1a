package proto

import (
	"cmp"
	"slices"
)

// Counters is lci.Counters.
type Counters struct {
	Sent, SentBytes         uint64
	Received, ReceivedBytes uint64
	Puts, PutBytes          uint64
	Gets, GetBytes          uint64
	Atomics                 uint64
	Retries                 uint64
	Backlog                 int
	Unmatched, HeldBytes    int
}

// Plus returns the sum of c and o.
func (c Counters) Plus(o Counters) Counters {
	return Counters{
		c.Sent + o.Sent, c.SentBytes + o.SentBytes, c.Received + o.Received, c.ReceivedBytes + o.ReceivedBytes,
		c.Puts + o.Puts, c.PutBytes + o.PutBytes, c.Gets + o.Gets, c.GetBytes + o.GetBytes,
		c.Atomics + o.Atomics, c.Retries + o.Retries,
		c.Backlog + o.Backlog, c.Unmatched + o.Unmatched, c.HeldBytes + o.HeldBytes,
	}
}

// PeerStats is the traffic with one rank.
type PeerStats struct {
	Rank   int
	Server string
	Counters
}

// Stats is the traffic of one device.
type Stats struct {
	Device, Packets int
	Peers           []PeerStats
}

// Stats returns the device's counters. It takes the lock.
func (d *Device) Stats() Stats {
	d.lock()
	defer d.unlock()
	return d.stats()
}

func (d *Device) stats() Stats {
	direct := map[*peer]Counters{}
	d.leaseMu.Lock()
	for _, l := range d.leased {
		l.mu.Lock()
		direct[l.peer] = direct[l.peer].Plus(l.counters)
		l.mu.Unlock()
	}
	s := Stats{Device: d.index, Packets: d.Pool.InUse() + d.inbox.InUse() - d.spares}
	for _, p := range d.peers {
		s.Peers = append(s.Peers, PeerStats{int(p.rank), p.caps.Server, p.Plus(direct[p]).Plus(d.retired[p])})
	}
	d.leaseMu.Unlock()
	slices.SortFunc(s.Peers, func(a, b PeerStats) int { return cmp.Compare(a.Rank, b.Rank) })
	return s
}

// Stats returns the counters of all devices. Those of a single owner's device
// are the ones that it last made when asked.
func (rt *Runtime) Stats() []Stats {
	var all []Stats
	for _, d := range rt.all() {
		if !d.owned || d.gone.Load() {
			all = append(all, d.Stats())
			continue
		}
		if !d.hasMail.Load() {
			d.mail(func() {
				s := d.stats()
				d.snapshot.Store(&s)
			})
		}
		all = append(all, *cmp.Or(d.snapshot.Load(), &Stats{Device: d.index}))
	}
	return all
}
