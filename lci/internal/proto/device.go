package proto

import (
	"sync"
	"sync/atomic"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/biased"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
	"github.com/golci/golci/server"
)

// A Device is one instance of the protocol, on one set of servers.
type Device struct {
	mu biased.Mutex
	// exclusive says that mu is not used. It starts equal to owned, which is
	// constant, and is cleared when closing takes the device from its owner.
	exclusive, owned bool
	// closing refuses new work, leaving lets Bye go out, and closed says that
	// the servers are gone.
	closing, leaving, closed bool
	// dirty says that frames or transfers are staged and not flushed.
	dirty bool

	rt      *Runtime
	index   int
	port    server.Port
	servers []server.Server // the port's, then the self server once it is used
	events  server.Events

	byRank  []*peer // nil until first used
	peers   []*peer // in order of first use
	stalled []*peer // those with work that waits for room

	receives   match.Receives[receive]
	unexpected match.Messages[arrival]
	// These are the last that bind saw, and never nil.
	boundCounter *cq.Counter
	boundQueue   *cq.Queue
	boundSync    *cq.Sync

	batch
	progress
	budget
	inbound
	dispatcher
	ops
	leases
	pins map[pinKey]*pin

	freeReceives *receive
	freeArrivals *arrival
	inbox        pool.Pool       // the packets of incoming messages
	spares       int             // those that arrivals and deliveries keep for reuse
	scratch      []byte          // an outgoing body
	key          []byte          // an outgoing key
	transfer     server.Transfer // an outgoing transfer
	offer        wire.Offer      // the incoming offer
	caught       cq.Status       // one that nobody reads
	lastToken    uint64

	// Pool supplies the packets of outgoing messages.
	Pool pool.Pool

	// These need no lock.
	hasMail  atomic.Bool
	gone     atomic.Bool // closed
	snapshot atomic.Pointer[Stats]
	mailMu   sync.Mutex
	letters  []func()
}

func openDevice(rt *Runtime, index int, exclusive bool) (*Device, error) {
	d := &Device{rt: rt, index: index, exclusive: exclusive, owned: exclusive}
	d.byRank = make([]*peer, rt.size)
	d.unexpected.Entry = func(a *arrival) *match.Entry[arrival] { return &a.entry }
	d.budget = newBudget(rt.cfg.Budget, rt.size)
	d.alarm, d.kicks = await.NewAlarm(), make(chan struct{}, 1)
	d.worker = d.work
	d.boundCounter, d.boundQueue, d.boundSync = new(cq.Counter), new(cq.Queue), new(cq.Sync)
	d.activity.Bind(d)
	port, err := rt.net.Open(index, (*owner)(d))
	if err != nil {
		d.alarm.Close()
		return nil, err
	}
	d.port, d.servers = port, append(d.servers, port.Servers()...)
	return d, nil
}

// Index returns the device's number in its runtime.
func (d *Device) Index() int { return d.index }

func (d *Device) lock() {
	if !d.exclusive {
		d.mu.Lock()
	}
}

func (d *Device) unlock() {
	if !d.exclusive {
		d.mu.Unlock()
	}
}

// leave unlocks after a call that may have left work for later: it starts what
// is staged, and sees that somebody will carry on.
func (d *Device) leave() {
	if d.dirty {
		d.flush()
	}
	d.release()
}

// release is leave without the flush.
func (d *Device) release() {
	d.rouse()
	if d.due() && d.attended() {
		d.staff()
	}
	d.unlock()
}

// flush starts all staged work.
func (d *Device) flush() {
	d.dirty = false
	for _, s := range d.servers {
		s.Flush()
	}
}

// mail has fn run under the device's lock, at its next progress. It needs no
// lock. It reports false, and does nothing, if the device is closed.
func (d *Device) mail(fn func()) bool {
	d.mailMu.Lock()
	ok := !d.gone.Load()
	if ok {
		d.letters = append(d.letters, fn)
		d.hasMail.Store(true)
	}
	d.mailMu.Unlock()
	d.alert()
	return ok
}

func (d *Device) readMail() {
	d.mailMu.Lock()
	letters := d.letters
	d.letters = nil
	d.hasMail.Store(false)
	d.mailMu.Unlock()
	for _, fn := range letters {
		fn()
	}
}
