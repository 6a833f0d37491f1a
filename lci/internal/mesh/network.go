// Package mesh is the real [server.Network]. It keeps one authenticated stream
// socket for each pair of devices that are in contact: an abstract Unix socket
// between ranks that can share memory, and TCP otherwise. The pair's server
// uses the socket for data, or only to set itself up; either way the kernel's
// word on the socket is what says whether the peer is alive.
package mesh

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server"
)

// Options are the settings of a [Network].
type Options struct {
	// Servers and NICs are the user's limits.
	Servers, NICs choose.Filter
	// Drivers are the program's own back ends.
	Drivers []server.Driver
	// NoRMA and VNI are as in [server.Options].
	NoRMA bool
	VNI   int
	// Secret, if any, is needed to get in, besides what the launcher hands out.
	Secret string
	// PeerTimeout is at least [MinPeerTimeout].
	PeerTimeout time.Duration
	Logger      *slog.Logger
	// Notice is told what the user should hear even if nothing is logged.
	Notice func(string)
}

// A Network is one rank's part of the mesh.
type Network struct {
	// These are constant once Open has returned.
	opts    Options
	job     bootstrap.Job
	host    string
	nonce   []byte // rank 0's; names the job
	plan    choose.Plan
	slot    int          // spreads this host's ranks over plan.NICs
	cardKey string       // under which peers have put their TCP addresses
	sources []netip.Addr // from which this rank may dial
	held    []io.Closer  // listeners and claimed names

	ctx    context.Context // ends with Close
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup
	once   sync.Once

	mu      sync.Mutex
	devices map[int]*device
	addrs   map[int][]netip.AddrPort // of the peers that were looked up
}

// A device is an index that was opened here, or dialled by a peer.
type device struct {
	opened context.Context // ends when port is set, or Open has failed
	settle context.CancelFunc
	taken  bool
	port   *port
}

var errClosed = errors.New("the network is closed")

// Rank implements [server.Network].
func (n *Network) Rank() int { return n.job.Rank() }

// Size implements [server.Network].
func (n *Network) Size() int { return n.job.Size() }

// Host implements [server.Network].
func (n *Network) Host() string { return n.host }

// Abort implements [server.Network].
func (n *Network) Abort(status int, reason string) { n.job.Abort(status, reason) }

// Open implements [server.Network].
func (n *Network) Open(index int, owner server.Owner) (server.Port, error) {
	d := n.device(index)
	n.mu.Lock()
	taken := d.taken
	d.taken = true
	n.mu.Unlock()
	switch {
	case n.ctx.Err() != nil:
		return nil, errClosed
	case taken:
		return nil, fmt.Errorf("device %d has been opened before", index)
	}
	defer d.settle()
	p, err := n.newPort(index, owner)
	if err != nil {
		return nil, err
	}
	d.port = p
	return p, nil
}

func (n *Network) device(index int) *device {
	n.mu.Lock()
	defer n.mu.Unlock()
	d := n.devices[index]
	if d == nil {
		d = new(device)
		d.opened, d.settle = context.WithCancel(context.Background())
		n.devices[index] = d
	}
	return d
}

// Close implements [server.Network].
func (n *Network) Close() (err error) {
	n.once.Do(func() {
		n.cancel(errClosed)
		for _, c := range n.held {
			c.Close()
		}
		n.wg.Wait()
		err = n.job.Close()
	})
	return err
}

// derive returns bytes that only the job's members know, and that tell nothing
// of those for another label.
func (n *Network) derive(label string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %s", n.nonce, label))
	return sum[:]
}

// handshake names the listening rank, so that whoever has taken over a dead
// rank's address cannot pass a dial on to another member.
func (n *Network) handshake(listener int) auth.Protocol {
	return auth.Protocol{
		Name:    fmt.Sprint("mesh ", listener),
		Version: server.WireVersion,
		Secret:  n.derive("secret " + n.opts.Secret),
	}
}

// serve admits members to l, which is closed with the network.
func (n *Network) serve(l net.Listener) {
	n.wg.Go(func() {
		n.handshake(n.Rank()).Serve(l, n.admit, func(from net.Addr, err error) {
			level := slog.LevelWarn
			if errors.Is(err, auth.ErrCut) {
				level = slog.LevelDebug
			}
			n.opts.Logger.Log(n.ctx, level, "refused a connection", "from", from, "cause", err)
		})
	})
}

// explain adds the remedy to an error that has one.
func explain(err error) error {
	if errors.Is(err, syscall.EMFILE) {
		return fmt.Errorf("%w (each peer of each device takes a descriptor: raise `ulimit -n`)", err)
	}
	return err
}
