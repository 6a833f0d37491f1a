package server

import "time"

// Events is what calls to [Server.Poll] found. The caller handles Frames, then
// Done, then Down.
type Events struct {
	Frames []Frame
	Done   []Done
	Down   []Down
	// Waiting is a hint to Poll that its caller waits for one frame. Poll may
	// look for a microsecond or two, and report just the first of each peer.
	Waiting bool
}

// Empty reports whether ev holds no event.
func (ev *Events) Empty() bool { return len(ev.Frames)|len(ev.Done)|len(ev.Down) == 0 }

// Reset empties ev and keeps its storage.
func (ev *Events) Reset() {
	ev.Frames, ev.Done, ev.Down = ev.Frames[:0], ev.Done[:0], ev.Down[:0]
}

// A Frame is one small message. Head and Tag mean nothing to the server.
type Frame struct {
	Peer int32
	Head uint32
	Tag  uint64
	// Body is the server's memory. It is valid until the server's next Poll,
	// Arm or Close, whatever is sent in between.
	Body []byte
}

// Done ends a [Transfer]. The server no longer touches its buffer.
type Done struct {
	ID  uint64
	Err error
}

// Down is the last event of a [Conn]: its frames and the Dones of its
// transfers come in the same or an earlier Poll. Err is never nil.
type Down struct {
	Peer int
	Err  error
}

// Sleep collects what ends the sleep of a device. [Server.Arm] adds to it.
type Sleep struct {
	// Readable and Writable are file descriptors to wait on, level-triggered.
	Readable, Writable []int
	// Blind says that some work may come without a sign on any descriptor. The
	// caller then polls at intervals that grow, to at most [MaxBlindSleep], as
	// the device stays idle.
	Blind bool
}

// MaxBlindSleep is the longest that a device sleeps under [Sleep.Blind].
// Waking can cost 250 µs in a virtual machine, and an idle rank is to use less
// than 1% of a core.
const MaxBlindSleep = 50 * time.Millisecond
