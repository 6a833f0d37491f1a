// Package server is the contract between the protocol and the back ends that
// move its bytes. A back end carries reliable, ordered frames and, optionally,
// bulk transfers. Matching, flow control, fragmentation, failure handling and
// one-sided emulation are above it. Package servertest checks a back end
// against this contract.
//
// A Server, its Conns and its Memory have one caller at a time, and no call
// blocks. [Server.Link] is the exception to both rules. Calls take batches:
// [Conn.Send] and [Conn.Transfer] may only stage work, which one
// [Server.Flush] starts, and one [Server.Poll] reports many events.
package server

import (
	"context"
	"log/slog"
	"net"
)

// WireVersion names the layout of everything that ranks exchange. Ranks with
// different versions refuse each other.
const WireVersion = 2

// A Driver makes the servers of one back end.
type Driver struct {
	// Name is the back end's name in settings and counters.
	Name string
	// Open makes the server of one device. It may be called from any goroutine.
	Open func(Options) (Server, error)
}

// Options describes the device that a server is opened for.
type Options struct {
	Rank, Size int
	// Device is the device's index. A server talks only to the servers with
	// the same index on other ranks.
	Device int
	// Job is the same on all ranks of one runtime, and cannot be guessed
	// outside it. It is derived from the job's secret, and may go on the wire.
	Job [16]byte
	// NIC is the interface or device to use; empty leaves it to the server.
	NIC string
	// AllowNIC reports whether the user permits an interface or device. It is
	// never nil.
	AllowNIC func(name string) bool
	// OneHost says that no peer is on another host, so the server must not
	// listen beyond loopback.
	OneHost bool
	// NoRMA asks the server not to offer [RMA].
	NoRMA bool
	// VNI is the place in SLINGSHOT_VNIS of the Slingshot network to use.
	VNI int
	// Logger is never nil.
	Logger *slog.Logger
	// Shortage, if not nil, tells the user of a lack of descriptors. A server
	// calls it before it shuts a Conn for that reason, which the peer cannot learn.
	Shortage func(error)
}

// A Server moves the bytes of one device.
type Server interface {
	// Link sets up the connection to a peer, whose server is in Link at the
	// other end of sock, a stream socket that is already authenticated: a
	// *net.UnixConn or a *net.TCPConn. Link runs on its own goroutine, beside
	// any other call but Close, and may block on sock until ctx ends. It must
	// not wait for a call to Poll on either side. It is called at most once
	// for each peer. It reads only its own bytes, and leaves no deadline set.
	//
	// Unless the Conn reports [Caps.OwnsSocket], the caller keeps sock open
	// until the Conn is down, and calls [Conn.Shut] when the peer hangs up.
	Link(ctx context.Context, peer int, sock net.Conn) (Conn, error)

	// Register prepares buf, which is not empty, for transfers. The caller
	// keeps buf referenced and off the stack; the server pins it if C code or
	// a device will hold its address. After an error the protocol sends the
	// data in frames.
	Register(buf []byte, access Access) (Memory, error)

	// Flush starts the frames and transfers staged since the last Flush. It
	// reports whether any of them still needs a call to Poll to get out.
	Flush() (pending bool)

	// Poll advances all work, as if after a Flush, and appends what happened
	// to ev. It reports a bounded number of events, starves no peer, and is
	// cheap when the server has no connection.
	Poll(ev *Events)

	// Arm prepares for the caller to sleep. It returns false if Poll has work
	// now. Otherwise it fills in s so that the sleep ends when Poll next has
	// work, or when a refused Send or Transfer could succeed. The next Poll
	// undoes Arm.
	Arm(s *Sleep) bool

	// Close frees everything, including Conns and Memory that are still open.
	// Afterwards the server does not touch any buffer that it was given.
	Close() error
}

// A Conn is a server's connection to one peer.
type Conn interface {
	// Caps is constant, and may be called from any goroutine.
	Caps() Caps

	// Start makes the Conn ready for the methods below. Poll may report the
	// peer's frames earlier, but need not.
	Start()

	// Send copies a frame of at most [Caps.MaxFrame] bytes of body. It returns
	// false, having done nothing, if there is no room now. Frames arrive once,
	// whole and in order, unless the Conn goes down.
	Send(head uint32, tag uint64, body []byte) bool

	// Transfer stages t, or returns false, having done nothing, if there is no
	// room now. It keeps neither t nor t.Key. Poll reports one [Done] for each
	// accepted transfer. Transfers are unordered, with each other and with
	// frames. A stalled one does not hold frames back for ever, and open
	// Receives never take up all the room that a Send needs.
	Transfer(t *Transfer) bool

	// Shut takes the Conn down. Poll then reports the frames that have already
	// arrived, a Done for each open transfer, and a [Down] with this cause.
	// Calls after the first, or after the Down, do nothing. After Shut, Send
	// and Transfer may return false.
	Shut(cause error)
}

// Caps says what a connection can do.
type Caps struct {
	// Server is the name of the back end.
	Server string
	// MaxFrame is the largest body of a frame: at least [MinFrame].
	MaxFrame int
	// Eager is the size, at most MaxFrame, above which a bulk transfer is
	// worth its handshake.
	Eager int
	// InPieces, unless it is zero, is the size up to which a send that is past
	// Eager is still faster in several frames than by a transfer.
	InPieces int
	// Bulk is the kind of transfer on offer.
	Bulk Bulk
	// MaxTransfer is the largest transfer, unless Bulk is [NoBulk].
	MaxTransfer int
	// MinRMA is the size below which a put or get is faster through frames,
	// although that takes the target's help.
	MinRMA int
	// Gather says that a Flush costs far more than a Send, so that the
	// protocol should gather a burst of frames before it flushes.
	Gather bool
	// Prompt says that Send delivers by itself, so that the Flush can be left to
	// the next Poll. That may rest on timing; what is flushed must not.
	Prompt bool
	// Durable says that flushed frames arrive even if this side closes next.
	Durable bool
	// OwnsSocket says that the Conn has taken over the socket given to Link:
	// it closes the socket, and reports a [Down] by itself on a hang-up. If it
	// keeps a duplicate in place of the net.Conn, it has the method
	// Control(func(fd uintptr)) error, through which a cut-off host is noticed.
	OwnsSocket bool
}

// MinFrame is the least [Caps.MaxFrame] that the protocol works with.
const MinFrame = 1024
