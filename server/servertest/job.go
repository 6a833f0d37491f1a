package servertest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/server"
)

// A job is the ranks of one check.
type job struct {
	Config
	ranks []*rank
	caps  server.Caps
	// size gives the length of the body of each connection's nth frame.
	size func(n int) int
	// sleepy has ranks sleep whenever Arm lets them, and work only once woken.
	sleepy bool
	frees  []func()
}

// open opens n ranks that are not linked.
func (j *job) open(n int) []*rank {
	var id [16]byte
	rand.Read(id[:])
	var networks []server.Network
	if j.Networks != nil {
		networks = j.Networks(n)
	}
	for i := range n {
		r := &rank{job: j, id: i, peers: make([]peer, n), calls: make(chan func(), 4*n)}
		var err error
		if networks != nil {
			r.network = networks[i]
			r.port, err = r.network.Open(0, r)
			must("Network.Open", err)
			r.server = r.port.Servers()[0]
		} else {
			opts := server.Options{Rank: i, Size: n, Job: id, OneHost: true,
				AllowNIC: func(string) bool { return true }, Logger: slog.New(slog.DiscardHandler)}
			if j.Adjust != nil {
				j.Adjust(&opts)
			}
			r.server, err = j.Driver.Open(opts)
			must("Driver.Open", err)
		}
		j.ranks = append(j.ranks, r)
	}
	return j.ranks
}

// mesh opens n ranks, and links and starts every pair.
func (j *job) mesh(n int) []*rank {
	for i, a := range j.open(n) {
		for _, b := range j.ranks[:i] {
			j.link(a, b, func() { time.Sleep(100 * time.Microsecond) })
			a.start(b)
			b.start(a)
		}
	}
	return j.ranks
}

func (j *job) pair() (a, b *rank) {
	r := j.mesh(2)
	return r[0], r[1]
}

// link links a and b, and calls meanwhile until both have their Conn.
func (j *job) link(a, b *rank, meanwhile func()) {
	if a.port != nil {
		a.port.Dial(b.id)
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), j.Timeout)
		defer cancel()
		sockA, sockB := j.sockets()
		a.link(ctx, b.id, sockA)
		b.link(ctx, a.id, sockB)
	}
	j.wait("a link", func() bool {
		meanwhile()
		a.runCalls()
		b.runCalls()
		return a.to(b).conn != nil && b.to(a).conn != nil
	})
	j.caps = a.to(b).conn.Caps()
	if j.size == nil {
		j.size = j.mixedSize
	}
}

// sockets returns the two ends of a stream.
func (j *job) sockets() (a, b net.Conn) {
	if !j.TCP {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		must("socketpair", err)
		return fileConn(fds[0]), fileConn(fds[1])
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must("listen", err)
	defer l.Close()
	a, err = net.Dial("tcp", l.Addr().String())
	must("dial", err)
	b, err = l.Accept()
	must("accept", err)
	return a, b
}

func fileConn(fd int) net.Conn {
	f := os.NewFile(uintptr(fd), "link")
	defer f.Close()
	c, err := net.FileConn(f)
	must("socketpair", err)
	return c
}

// wait calls done until it reports true.
func (j *job) wait(what string, done func() bool) {
	for deadline := time.Now().Add(j.Timeout); !done(); {
		if time.Now().After(deadline) {
			failf("waited %v for %s", j.Timeout, what)
		}
	}
}

// until drives the given ranks, or else all, until done reports true.
func (j *job) until(what string, done func() bool, only ...*rank) {
	if only == nil {
		only = j.ranks
	}
	idle := 0
	j.wait(what, func() bool {
		if done() {
			return true
		}
		idle++
		for _, r := range only {
			if r.step() {
				idle = 0
			}
		}
		if idle > 200 {
			time.Sleep(50 * time.Microsecond) // the kernel or a device may need this core
		}
		return false
	})
}

// settle drives the given ranks, or else all, until what they were asked to
// send to one another has arrived.
func (j *job) settle(only ...*rank) {
	if only == nil {
		only = j.ranks
	}
	j.until("all frames and transfers", func() bool {
		for _, a := range only {
			for _, b := range only {
				if p := a.to(b); b.to(a).received < p.quota || len(p.waiting)+p.open > 0 {
					return false
				}
			}
		}
		return true
	}, only...)
}

// linger drives the given ranks, or else all, long enough for a stray event
// or write to show.
func (j *job) linger(only ...*rank) {
	end := time.Now().Add(20 * time.Millisecond)
	j.until("time to pass", func() bool { return time.Now().After(end) }, only...)
}

// scaled returns n, or less on a slow machine.
func (j *job) scaled(n int) int { return max(n/j.Slow, 1) }

func (j *job) close() {
	var errs []error
	for _, r := range j.ranks {
		errs = append(errs, catch(r.close))
	}
	for _, free := range j.frees {
		free()
	}
	j.ranks, j.frees = nil, nil
	must("closing", errors.Join(errs...))
}
