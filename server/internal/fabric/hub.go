//go:build unix

// Package fabric is the part of a server on a C library that does not depend
// on the library: it gathers frames into packets, checks and orders those that
// arrive, accounts for open transfers and pinned memory, and takes connections
// down in the order that the contract asks for.
//
// A server embeds [Peer] in its Conn, and its Poll reads:
//
//	post what Hub.Take returns, and read the library's completions
//	for each: Hub.Deliver, Packet.Release or Transfer.End
//	Hub.Finish
//
// Like a server, a Hub and all that it hands out have one caller at a time.
package fabric

import (
	"errors"
	"sync"

	"github.com/golci/golci/server"
)

// Config gives a [Hub] its sizes and its ways into the library. Any function
// may be nil.
type Config struct {
	// PacketSize is the longest packet, and at least [server.MinFrame] more
	// than [Overhead].
	PacketSize int
	// Packets is how many packets all peers share. Beyond that, a peer that
	// holds none gets one more, so that stalled peers starve nobody.
	Packets int
	// Transfers is the same for transfers, and again for Receives.
	Transfers int
	// PeerPackets and PeerTransfers bound what one peer holds.
	PeerPackets, PeerTransfers int

	// Expose registers memory for packets, which lies outside the Go heap
	// until [Hub.Close]. Its result becomes [Packet.Key].
	Expose func(mem []byte) (key uintptr, err error)
	// Register fills in r.Handle and r.Key, and Deregister undoes it.
	Register   func(r *Region) error
	Deregister func(r *Region)

	// Shut is called once, when p is shut. It may be called from any method.
	Shut func(p *Peer)
	// Abort is called by each [Hub.Finish] for a shut peer whose frames have
	// been read, until it returns true. True says that the library will not
	// touch the buffers of p's transfers again. The Hub then ends those that
	// are still open, and reports the Down. Packets stay the server's to
	// release.
	Abort func(p *Peer) bool
}

// A Hub holds the state of one server.
type Hub struct {
	cfg  Config
	opts server.Options

	peers   []*Peer // by rank, once started
	inbound []inbound
	shut    []*Peer // shut, and not yet down
	done    []server.Done

	chunks  [][]byte
	packets table[Packet]
	staged  []*Packet
	taken   []*Packet

	// Copies of packets that came out of order: those behind the frames of this
	// Poll, those of the Poll before, and free ones.
	lent, returned, spare [][]byte

	transfers table[Transfer]
	begun     [lanes]int // open transfers
	regions   table[Region]

	breath breath
}

// open keeps unclosed hubs reachable: a device may still use their pinned
// memory, and the collector panics on a dropped Pinner.
var open sync.Map

// NewHub returns a Hub whose shared packets are allocated and exposed.
func NewHub(opts server.Options, cfg Config) (*Hub, error) {
	h := &Hub{cfg: cfg, opts: opts, peers: make([]*Peer, opts.Size), inbound: make([]inbound, opts.Size)}
	if err := h.addPackets(cfg.Packets); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	open.Store(h, nil)
	return h, nil
}

// MaxFrame is the longest body that fits in a packet.
func (h *Hub) MaxFrame() int { return h.cfg.PacketSize - Overhead }

// Busy reports whether [Hub.Take] or [Hub.Finish] has work, so that the server
// must not sleep.
func (h *Hub) Busy() bool { return len(h.staged)|len(h.done)|len(h.shut) != 0 }

// maxSettle bounds the Polls that a shut peer waits for the library to run dry,
// which other peers could put off for ever. It is far more than any receive
// queue takes to empty once.
const maxSettle = 1024

// Finish ends a Poll, and appends the Dones and Downs that are due. drained
// says that this Poll has read all that the library had to report.
func (h *Hub) Finish(ev *server.Events, drained bool) {
	h.breath.take()
	if len(h.shut) > 0 {
		h.settle(ev, drained)
	}
	if len(h.done) > 0 {
		ev.Done = append(ev.Done, h.done...)
		h.done = h.done[:0]
	}
	if len(h.lent) > 0 || len(h.returned) > 0 {
		h.recycle()
	}
}

func (h *Hub) settle(ev *server.Events, drained bool) {
	// Abort may shut further peers, which then join h.shut.
	for i := 0; i < len(h.shut); i++ {
		p := h.shut[i]
		// The first Finish may end a Poll that read the library before Shut.
		p.polls++
		p.drained = p.drained || drained && p.polls > 1 || p.polls > maxSettle
		if !p.drained || h.cfg.Abort != nil && !h.cfg.Abort(p) {
			continue
		}
		for _, t := range h.transfers.all {
			if t.Peer == p {
				t.End(p.cause)
			}
		}
		h.inbound[p.rank] = inbound{down: true}
		ev.Down = append(ev.Down, server.Down{Peer: p.rank, Err: p.cause})
		h.shut = append(h.shut[:i], h.shut[i+1:]...)
		i--
	}
}

// Fail shuts every started peer, after a fault of the whole device.
func (h *Hub) Fail(cause error) {
	for _, p := range h.peers {
		if p != nil {
			p.Shut(cause)
		}
	}
}

// Close closes the regions that are still open and frees the packets. The
// library has stopped all work, and no longer has the packets registered.
func (h *Hub) Close() error {
	open.Delete(h)
	for _, r := range h.regions.all {
		r.Close()
	}
	var errs []error
	for _, chunk := range h.chunks {
		errs = append(errs, Free(chunk))
	}
	h.chunks = nil
	return errors.Join(errs...)
}

// A table recycles values, each of which keeps its place in all.
type table[T any] struct {
	all, free []*T
}

// add appends a free value.
func (t *table[T]) add(v *T) {
	t.all = append(t.all, v)
	t.put(v)
}

func (t *table[T]) put(v *T) { t.free = append(t.free, v) }

// get returns the value freed last, whose memory is likeliest to be cached.
func (t *table[T]) get() *T {
	last := len(t.free) - 1
	v := t.free[last]
	t.free = t.free[:last]
	return v
}

func (t *table[T]) used() int { return len(t.all) - len(t.free) }
