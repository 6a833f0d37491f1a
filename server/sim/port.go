package sim

import (
	"bytes"
	"cmp"

	"github.com/golci/golci/server"
)

// A port is one device. The job's lock guards what changes in it.
type port struct {
	network *network
	device  int
	owner   server.Owner
	servers []*endpoint
	closed  bool
	routes  map[int]*route
	dialed  []*route // the same, in an order that does not vary
}

// A route is a peer that was dialled, from either side. With no conn and no
// loss, it waits for the peer's device to open.
type route struct {
	peer int
	conn *conn
	lost bool
}

func newPort(n *network, device int, owner server.Owner) *port {
	p := &port{network: n, device: device, owner: owner, routes: map[int]*route{}}
	p.servers = append(p.servers, newEndpoint(p, &n.job.cfg.Local))
	if n.job.cfg.Host != nil {
		p.servers = append(p.servers, newEndpoint(p, &n.job.cfg.Remote))
	}
	return p
}

func (p *port) Servers() []server.Server {
	servers := make([]server.Server, len(p.servers))
	for i, e := range p.servers {
		servers[i] = e
	}
	return servers
}

func (p *port) route(peer int) *route {
	r := p.routes[peer]
	if r == nil {
		r = &route{peer: peer}
		p.routes[peer], p.dialed = r, append(p.dialed, r)
	}
	return r
}

func (p *port) Dial(peer int) {
	j := p.network.job
	if peer < 0 || peer >= len(j.ranks) || peer == p.network.rank {
		misuse("rank %d dialled rank %d, which is no peer", p.network.rank, peer)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if p.routes[peer] == nil {
		p.connect(&j.ranks[peer])
	}
}

// connect links p to the same device of another rank, or waits for it, or fails.
func (p *port) connect(to *network) {
	r, other := p.route(to.rank), to.port(p.device)
	switch gone := cmp.Or(to.gone, p.network.gone); {
	case p.closed || r.lost || r.conn != nil:
	case gone != nil:
		p.lose(r, gone)
	case other == nil:
		to.dialed = append(to.dialed, p)
	case other.closed:
		p.lose(r, server.ErrHangUp)
	default:
		p.link(other)
	}
}

func (p *port) link(other *port) {
	j, index := p.network.job, 0
	if j.host(p.network.rank) != j.host(other.network.rank) {
		index = 1
	}
	j.pairs++
	pair := newPair(p.servers[index], other.servers[index])
	ports := [2]*port{p, other}
	for i, at := range ports {
		c, far := &pair.ends[i], ports[1-i]
		at.route(c.peer).conn = c
		at.owner.Linked(c.peer, index, c.public(), bytes.Clone(far.owner.Greeting()))
	}
}

// lose tells the owner that a peer has gone, or leaves that to its conn's Poll.
func (p *port) lose(r *route, cause error) {
	if p.closed || r.lost {
		return
	}
	r.lost = true
	if r.conn == nil || !r.conn.hearLater(cause) {
		p.owner.Lost(r.peer, cause)
	}
}

// cut ends a route at both its ends.
func (p *port) cut(r *route, cause error) {
	if r.conn != nil {
		r.conn.cut()
		far := r.conn.far.endpoint.port
		far.lose(far.route(p.network.rank), cause)
	}
	p.lose(r, cause)
}

func (p *port) hangUp(cause error) {
	for _, r := range p.dialed {
		p.cut(r, cause)
	}
}

func (p *port) Drop(peer int) {
	j := p.network.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := p.routes[peer]; r != nil && r.conn != nil {
		r.conn.mustBeDown()
		r.lost = true
		p.cut(r, server.ErrHangUp)
	}
}

func (p *port) Close() error {
	j := p.network.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if p.closed {
		misuse("device %d was closed twice", p.device)
	}
	p.closed = true
	p.hangUp(server.ErrHangUp)
	for _, e := range p.servers {
		e.close()
	}
	return nil
}
