package server

import "errors"

// A Network joins one rank to the rest of its job: it chooses servers, finds
// peers and notices their end. The library builds one from the launcher and
// the settings; package sim has another. Its methods are safe for concurrent
// use.
type Network interface {
	Rank() int
	Size() int
	// Host is equal on exactly the ranks that can share memory.
	Host() string
	// Open opens the device with the given index, which is used only once.
	// Peers that dial a device before it is open wait for it.
	Open(device int, owner Owner) (Port, error)
	// Abort asks the launcher, if there is one, to end the job with status.
	// It may return, or end the process.
	Abort(status int, reason string)
	// Close leaves the job. Every Port is closed before.
	Close() error
}

// A Port is one device's place in a [Network].
type Port interface {
	// Servers returns the device's servers. The set is constant.
	Servers() []Server
	// Dial starts to connect to the device with the same index on peer, which
	// is not this rank, and returns at once. It does nothing if a connection
	// is made or under way, from either side. The outcome goes to the [Owner].
	Dial(peer int)
	// Drop tells the port that the owner has finished with peer, whose Conn is
	// down. The peer sees a hang-up.
	Drop(peer int)
	// Close stops all calls to the Owner, closes the servers and hangs up on
	// every peer. It counts as a call to each server.
	Close() error
}

// An Owner is the device behind a [Port]. Its methods may be called from any
// goroutine, also from within Open and Dial, and do not block.
type Owner interface {
	// Greeting returns at most [MaxGreeting] constant bytes, which each peer's
	// Owner is given when it is linked.
	Greeting() []byte
	// Linked hands over the one connection to peer, whichever side dialled.
	// It is not started yet. Its server is Servers()[server].
	Linked(peer, server int, conn Conn, greeting []byte)
	// Lost says that peer has hung up or cannot be reached. If the peer was
	// linked, the owner shuts its Conn. Linked never follows Lost, and a peer
	// that could have sent a frame is linked before it is lost.
	Lost(peer int, cause error)
	// Wake ends the device's sleep, or its next one, for a server that has no
	// descriptor to wait on.
	Wake()
}

// MaxGreeting is the longest [Owner.Greeting].
const MaxGreeting = 64

// ErrHangUp is the cause of a [Down] or [Owner.Lost] when the peer's process
// or device has gone.
var ErrHangUp = errors.New("the peer's process has ended or hung up")
