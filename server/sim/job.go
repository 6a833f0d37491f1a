package sim

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/server"
)

// A Job is the networks of all ranks. Its methods are safe for concurrent use.
type Job struct {
	cfg                Config
	registrations      atomic.Int64
	registered, mapped atomic.Int64

	// mu guards who is open and linked, and orders the calls to Linked and
	// Lost. It is taken before a pair's lock, and that before a server's.
	mu      sync.Mutex
	ranks   []network
	pairs   int
	aborted *Abort
}

// New returns a job of size ranks.
func New(size int, cfg Config) *Job {
	cfg.Local, cfg.Remote = cfg.Local.withDefaults(), cfg.Remote.withDefaults()
	j := &Job{cfg: cfg, ranks: make([]network, size)}
	for i := range j.ranks {
		j.ranks[i] = network{job: j, rank: i}
	}
	return j
}

// Network returns the network of a rank.
func (j *Job) Network(rank int) server.Network { return &j.ranks[rank] }

// Kill cuts a rank off as if its process had ended. To the rank itself, all
// its peers seem to end, so that it can still be closed.
func (j *Job) Kill(rank int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ranks[rank].leave(server.ErrHangUp)
}

// An Abort is a call to [server.Network.Abort], which kills every rank.
type Abort struct {
	Rank, Status int
	Reason       string
}

func (a *Abort) Error() string {
	return fmt.Sprintf("rank %d aborted the job with status %d: %s", a.Rank, a.Status, a.Reason)
}

// Unwrap returns [server.ErrHangUp].
func (a *Abort) Unwrap() error { return server.ErrHangUp }

// Aborted returns the job's first Abort, or nil.
func (j *Job) Aborted() *Abort {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.aborted
}

// Usage counts what a job holds.
type Usage struct {
	// Pairs is the number of connections ever made.
	Pairs int
	// Registrations is the number of times that a buffer was ever registered.
	Registrations int
	// Registered and Mapped count the buffers that are so now.
	Registered, Mapped int
}

// Usage returns what the job holds now.
func (j *Job) Usage() Usage {
	j.mu.Lock()
	defer j.mu.Unlock()
	return Usage{j.pairs, int(j.registrations.Load()), int(j.registered.Load()), int(j.mapped.Load())}
}

func (j *Job) host(rank int) int {
	if j.cfg.Host == nil {
		return 0
	}
	return j.cfg.Host(rank)
}

// A network is one rank's view of the job.
type network struct {
	job    *Job
	rank   int
	ports  []*port // those ever opened
	dialed []*port // peers' ports that wait for a device to open
	gone   error   // why the rank has left, if it has
	closed bool
}

func (n *network) Rank() int    { return n.rank }
func (n *network) Size() int    { return len(n.job.ranks) }
func (n *network) Host() string { return "sim" + strconv.Itoa(n.job.host(n.rank)) }

func (n *network) port(device int) *port {
	for _, p := range n.ports {
		if p.device == device {
			return p
		}
	}
	return nil
}

func (n *network) Open(device int, owner server.Owner) (server.Port, error) {
	n.job.mu.Lock()
	defer n.job.mu.Unlock()
	switch {
	case n.closed:
		return nil, errors.New("sim: the network is closed")
	case n.port(device) != nil:
		misuse("device %d was opened twice", device)
	case len(owner.Greeting()) > server.MaxGreeting:
		misuse("a greeting of %d bytes is too long", len(owner.Greeting()))
	}
	p := newPort(n, device, owner)
	n.ports = append(n.ports, p)
	n.retryDials()
	return p, nil
}

// retryDials gives the ports that wait for this rank another try.
func (n *network) retryDials() {
	dialed := n.dialed
	n.dialed = nil
	for _, p := range dialed {
		p.connect(n)
	}
}

// leave hangs up on everybody.
func (n *network) leave(cause error) {
	if n.gone != nil {
		return
	}
	n.gone = cause
	for _, p := range n.ports {
		p.hangUp(cause)
	}
	n.retryDials()
}

func (n *network) Abort(status int, reason string) {
	j := n.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if n.gone != nil {
		return
	}
	j.aborted = &Abort{n.rank, status, reason}
	for i := range j.ranks {
		j.ranks[i].leave(j.aborted)
	}
}

func (n *network) Close() error {
	n.job.mu.Lock()
	defer n.job.mu.Unlock()
	for _, p := range n.ports {
		if !p.closed {
			misuse("the network was closed before device %d", p.device)
		}
	}
	n.closed = true
	n.leave(server.ErrHangUp)
	return nil
}
