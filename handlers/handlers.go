// Package handlers maps the tags of active messages to the functions and
// queues that take them.
package handlers

import (
	"sync"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/pool"
)

// A Message is an active message, as a handler sees it.
type Message struct {
	// Kind is [cq.IncomingB], [cq.IncomingMD] or [cq.Notification].
	Kind cq.Kind
	// Rank is the sender, in the handler's team.
	Rank int
	Tag  uint64
	// Device is the index of the device that the message came through.
	Device int
	// Data is the payload. That of a PutMD belongs to the receiver. Any other
	// is borrowed until the handler returns, unless it calls Keep.
	Data []byte
	// Parts holds the payloads that follow Data in a PutMD of several buffers.
	Parts [][]byte
	// Packet holds borrowed Data. The handler may post it, to forward or answer
	// the message in place.
	Packet pool.Packet
}

// Keep takes over the packet that holds m.Data, which then stays valid until
// the packet is released, on any goroutine. It returns the zero Packet for a
// PutMD, whose data the receiver owns anyway.
func (m Message) Keep() pool.Packet { return m.Packet.Move() }

// A Func handles active messages. It runs with no library lock held, on a
// goroutine that drives progress or on one of its own, and may post. A device
// runs it for one message at a time from each source and tag, in order. If it
// panics, the process ends.
type Func func(Message)

// A Route is where the messages of one tag go: to a function or to a queue.
// The zero Route makes them wait.
type Route struct {
	Func  Func
	Queue *cq.Queue
}

// IsZero reports whether r leads nowhere.
func (r Route) IsZero() bool { return r.Func == nil && r.Queue == nil }

// A Table maps tags to routes. The zero Table is empty, and safe for
// concurrent use.
type Table struct {
	mu     sync.RWMutex
	routes map[uint64]Route
}

// Set replaces the route of tag.
func (t *Table) Set(tag uint64, r Route) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.IsZero() {
		delete(t.routes, tag)
	} else {
		if t.routes == nil {
			t.routes = map[uint64]Route{}
		}
		t.routes[tag] = r
	}
}

// Queues returns the queues of all routes that have one.
func (t *Table) Queues() (queues []*cq.Queue) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, r := range t.routes {
		if r.Queue != nil {
			queues = append(queues, r.Queue)
		}
	}
	return queues
}

// Lookup returns the route of tag.
func (t *Table) Lookup(tag uint64) Route {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.routes[tag]
}
