package simtest

import (
	"errors"

	"github.com/golci/golci/server"
)

// errStop is the panic that ends a failed job in lockstep, from any depth.
var errStop = errors.New("stop")

func (w *world) runInLockstep() {
	for w.waitsFor() != nil {
		for range 16 {
			w.turn(nil)
		}
	}
	w.checkQuiet()
	for _, id := range w.rng.Perm(w.size) {
		if r := w.ranks[id]; !r.closed && w.failure == nil {
			r.close()
		}
	}
}

// turn lets one rank take some steps, unless it is blocked.
func (w *world) turn(blocked *rank) {
	r := pick(w.rng, w.ranks...)
	if r != blocked && (r.id != w.laggard || w.oneIn(8)) {
		for range pick(w.rng, 1, 1, 1, 6) {
			r.step()
		}
	}
	if w.steps++; w.steps > maxSteps {
		w.hang()
	}
	if w.failure != nil {
		panic(errStop)
	}
}

// yield runs within the library's polling. While r is in a blocking call, it
// gives the other ranks their turns.
func (r *rank) yield() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.blocked || r.nested {
		return
	}
	r.nested = true
	r.turn(r)
	if r.closingSecond {
		r.call(func() { r.rt.Device(0).Progress() })
	}
	r.nested = false
	if r.patience--; r.patience < 0 && r.giveUp != nil {
		r.giveUp()
	}
}

// A turnNetwork has servers that yield, and never let a rank sleep.
type (
	turnNetwork struct {
		server.Network
		rank *rank
	}
	turnPort struct {
		server.Port
		servers []server.Server
	}
	turnServer struct {
		server.Server
		rank *rank
	}
)

func (n turnNetwork) Open(device int, owner server.Owner) (server.Port, error) {
	port, err := n.Network.Open(device, owner)
	if err != nil {
		return nil, err
	}
	servers := port.Servers()
	for i, s := range servers {
		servers[i] = turnServer{s, n.rank}
	}
	return turnPort{port, servers}, nil
}

func (p turnPort) Servers() []server.Server { return p.servers }

func (s turnServer) Poll(ev *server.Events) {
	s.rank.yield()
	s.Server.Poll(ev)
}

func (s turnServer) Arm(*server.Sleep) bool { return false }
