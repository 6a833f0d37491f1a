package sim

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/server"
)

// An endpoint is a [server.Server].
type endpoint struct {
	port   *port
	link   *Link
	faults *Faults
	inCall atomic.Bool

	// Only the server's caller uses these.
	dice    dice
	staged  []*conn // have work for Flush
	polled  []*conn // spare storage for ready
	bodies  []byte  // of the last Poll's frames
	tokens  map[uint64]struct{}
	lastKey key

	mu     sync.Mutex
	ready  []*conn // have work for Poll
	memory map[key]*memory
	asleep bool
	closed bool // written under mu, by the server's caller
}

func newEndpoint(p *port, link *Link) *endpoint {
	cfg := &p.network.job.cfg
	return &endpoint{port: p, link: link, faults: &cfg.Faults, dice: newDice(cfg.Seed, p.device, p.network.rank, p.network.rank),
		tokens: map[uint64]struct{}{}, memory: map[key]*memory{}}
}

// enter and leave bracket each call that must have the server to itself.
func (e *endpoint) enter() {
	if e.inCall.Swap(true) {
		misuse("a server has two callers at once")
	}
	if e.closed {
		e.leave()
		misuse("a server was used after Close")
	}
}

func (e *endpoint) leave() { e.inCall.Store(false) }

func (e *endpoint) Link(context.Context, int, net.Conn) (server.Conn, error) {
	return nil, errors.New("sim: servers are linked by Port.Dial, not over sockets")
}

// notify has the next Poll visit c, and ends the server's sleep.
func (e *endpoint) notify(c *conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c.isReady || e.closed {
		return
	}
	c.isReady, e.ready = true, append(e.ready, c)
	if e.asleep {
		e.asleep = false
		e.port.owner.Wake()
	}
}

func (e *endpoint) Flush() (pending bool) {
	e.enter()
	defer e.leave()
	return e.flush()
}

func (e *endpoint) flush() (pending bool) {
	left := e.staged[:0]
	for _, c := range e.staged {
		if c.isStaged = c.flush(); c.isStaged {
			left = append(left, c)
		}
	}
	e.staged = left
	return len(left) > 0
}

func (e *endpoint) Poll(ev *server.Events) {
	e.enter()
	defer e.leave()
	e.expireBodies()
	e.mu.Lock()
	e.asleep = false
	e.mu.Unlock()
	e.flush()

	e.mu.Lock()
	e.ready, e.polled = e.polled[:0], e.ready
	for _, c := range e.polled {
		c.isReady = false
	}
	e.mu.Unlock()
	for _, c := range e.polled {
		if lost := c.poll(ev); lost != nil {
			e.port.owner.Lost(c.peer, lost)
		}
	}
}

var poison = bytes.Repeat([]byte{0xdb}, 4<<10)

func (e *endpoint) expireBodies() {
	for b := e.bodies; len(b) > 0; {
		b = b[copy(b, poison):]
	}
	e.bodies = e.bodies[:0]
}

// lend returns a copy of body that expires with the others.
func (e *endpoint) lend(body []byte) []byte {
	start := len(e.bodies)
	e.bodies = append(e.bodies, body...)
	return e.bodies[start:len(e.bodies):len(e.bodies)]
}

func (e *endpoint) Arm(*server.Sleep) bool {
	e.enter()
	defer e.leave()
	e.expireBodies()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.asleep = len(e.ready)+len(e.staged) == 0
	return e.asleep
}

func (e *endpoint) Close() error {
	return errors.New("sim: servers are closed by Port.Close")
}

func (e *endpoint) close() {
	e.enter()
	defer e.leave()
	e.expireBodies()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.port.network.job.registered.Add(-int64(len(e.memory)))
	e.closed, e.memory, e.bodies = true, nil, nil
}
