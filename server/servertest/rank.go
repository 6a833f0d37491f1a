package servertest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

// A rank stands in for the protocol above one server. It holds every event
// against the contract, whichever check is running.
type rank struct {
	job     *job
	id      int
	server  server.Server
	network server.Network // nil under a Driver
	port    server.Port
	peers   []peer
	closed  bool

	linking sync.WaitGroup
	calls   chan func() // from other goroutines, to run on the rank's own
	woken   atomic.Bool

	events    server.Events
	sleep     *server.Sleep // nil while awake
	scratch   []byte
	transfers []*transfer // by ID
}

// A peer is one rank's view of its connection to another.
type peer struct {
	conn    server.Conn
	sock    net.Conn // unless the Conn owns it
	started bool
	shut    bool
	mayFail bool // the check has broken this connection
	down    error

	quota, sent, received int // frames

	waiting []*transfer // not yet accepted
	open    int         // accepted and not done
}

func (r *rank) to(other *rank) *peer { return &r.peers[other.id] }

func (r *rank) Greeting() []byte { return nil }

func (r *rank) Wake() { r.woken.Store(true) }

func (r *rank) Linked(peer, _ int, conn server.Conn, _ []byte) {
	r.calls <- func() { r.peers[peer].conn = conn }
}

func (r *rank) Lost(peer int, cause error) {
	r.calls <- func() { r.peers[peer].shutDown(cause) }
}

func (r *rank) runCalls() {
	for len(r.calls) > 0 {
		(<-r.calls)()
	}
}

func (r *rank) link(ctx context.Context, peer int, sock net.Conn) {
	r.peers[peer].sock = sock
	r.linking.Go(func() {
		conn, err := r.server.Link(ctx, peer, sock)
		r.calls <- func() {
			must("Link", err)
			r.peers[peer].conn = conn
			if conn.Caps().OwnsSocket {
				r.peers[peer].sock = nil
			}
		}
	})
}

func (r *rank) start(other *rank) {
	r.rouse()
	r.to(other).conn.Start()
	r.to(other).started = true
}

func (p *peer) shutDown(cause error) {
	if p.started {
		p.shut, p.waiting = true, nil
		p.conn.Shut(cause)
	}
}

// step does one round of the rank's work, and reports whether it got anywhere.
func (r *rank) step() bool {
	if r.closed || r.sleep != nil && !r.sleepEnds(0) {
		return false
	}
	r.rouse()
	r.runCalls()
	busy := r.stage()
	r.server.Flush()
	busy = r.poll() || busy
	// Poll may have made room, so what was refused is tried again before sleep.
	if !busy && r.job.sleepy && !r.stage() {
		r.arm()
	}
	return busy
}

// stage offers the server all frames and transfers that are due.
func (r *rank) stage() (accepted bool) {
	for i := range r.peers {
		if p := &r.peers[i]; p.started && !p.shut && p.down == nil {
			accepted = r.stageTransfers(p) || accepted
			for p.sent < p.quota && r.sendFrame(i) {
				accepted = true
			}
		}
	}
	return accepted
}

// poll calls Poll and checks what it reports.
func (r *rank) poll() bool {
	// These stand for the events of another server of the same device.
	const other = 1 << 30
	ev := &r.events
	ev.Reset()
	ev.Frames = append(ev.Frames, server.Frame{Peer: other})
	ev.Done = append(ev.Done, server.Done{ID: other})
	ev.Down = append(ev.Down, server.Down{Peer: other})
	r.sleep = nil
	r.server.Poll(ev)
	if min(len(ev.Frames), len(ev.Done), len(ev.Down)) == 0 ||
		ev.Frames[0].Peer != other || ev.Done[0].ID != other || ev.Down[0].Peer != other {
		failf("Poll overwrote events that it should append to")
	}
	for _, f := range ev.Frames[1:] {
		p := r.live(int(f.Peer), "a frame")
		r.checkFrame(f, p.received)
		p.received++
	}
	for _, d := range ev.Done[1:] {
		r.finishTransfer(d)
	}
	for _, d := range ev.Down[1:] {
		switch p := r.live(d.Peer, "a Down"); {
		case d.Err == nil:
			failf("a Down has no error")
		case !p.mayFail:
			failf("rank %d lost rank %d: %w", r.id, d.Peer, d.Err)
		case p.open > 0:
			failf("a Down came before the Dones of %d transfers", p.open)
		default:
			p.down, p.waiting = d.Err, nil
		}
	}
	return len(ev.Frames)+len(ev.Done)+len(ev.Down) > 3
}

// live returns the peer that an event names.
func (r *rank) live(id int, event string) *peer {
	if id < 0 || id >= len(r.peers) || id == r.id {
		failf("rank %d got %s from rank %d, which is no peer", r.id, event, id)
	}
	if r.peers[id].down != nil {
		failf("rank %d got %s from rank %d after its Down", r.id, event, id)
	}
	return &r.peers[id]
}

func (r *rank) arm() bool {
	if s := new(server.Sleep); r.server.Arm(s) {
		r.sleep = s
	}
	return r.sleep != nil
}

// rouse ends the rank's sleep, as the protocol does when it has work of its own.
func (r *rank) rouse() {
	if r.sleep != nil {
		r.poll()
	}
}

// sleepEnds waits up to limit for the end of the sleep that Arm described.
func (r *rank) sleepEnds(limit time.Duration) bool {
	if r.sleep.Blind || len(r.calls) > 0 || r.woken.Swap(false) {
		return true
	}
	var fds []unix.PollFd
	for _, fd := range r.sleep.Readable {
		fds = append(fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	for _, fd := range r.sleep.Writable {
		fds = append(fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT})
	}
	if len(fds) == 0 {
		time.Sleep(limit / 20) // only Wake can end this sleep
		return false
	}
	n, err := unix.Poll(fds, int(limit.Milliseconds()))
	return err == nil && n > 0
}

// close closes the server and hangs up on the peers.
func (r *rank) close() {
	if r.closed {
		return
	}
	r.closed = true
	r.linking.Wait()
	for _, other := range r.job.ranks {
		p := other.to(r)
		p.mayFail = true
		if p.sock != nil {
			other.Lost(r.id, server.ErrHangUp)
		}
	}
	if r.port != nil {
		must("Port.Close", r.port.Close())
		must("Network.Close", r.network.Close())
		return
	}
	err := r.server.Close()
	for _, p := range r.peers {
		if p.sock != nil {
			p.sock.Close()
		}
	}
	must("Close", err)
}
