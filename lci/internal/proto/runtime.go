package proto

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golci/golci/server"
)

// Config holds the settings that the protocol reads; see lci.Config.
type Config struct {
	Logger       *slog.Logger
	Budget       int
	MaxPutMD     int64
	Allocator    func(rank int, tag uint64, size int) ([]byte, error)
	Manual       bool
	CloseTimeout time.Duration
}

// A Runtime is what the devices of one rank share.
type Runtime struct {
	cfg        Config
	net        server.Network
	rank, size int
	world      *Group
	manual     atomic.Bool
	devices    atomic.Pointer[[]*Device] // by index; copied on write
	regions    registry
	hasPut     atomic.Bool // ever
	// routeVersion changes with any route of any group.
	routeVersion atomic.Uint64
	newestRunner atomic.Pointer[runner]

	opening sync.Mutex // serialises NewDevice, and guards closed
	closed  bool

	mu        sync.RWMutex
	groups    map[uint32]*Group
	lastGroup uint32
	failed    map[int]*PeerError
	onFailure []*func(*PeerError)
}

// Open starts a runtime, with device 0, on a network that it then owns.
func Open(net server.Network, cfg Config) (*Runtime, error) {
	rt := &Runtime{cfg: cfg, net: net, rank: net.Rank(), size: net.Size(), failed: map[int]*PeerError{}}
	rt.cfg.Logger = cfg.Logger.With("rank", rt.rank)
	rt.world = &Group{rt: rt, rank: rt.rank, size: rt.size}
	rt.groups = map[uint32]*Group{0: rt.world}
	rt.manual.Store(cfg.Manual)
	rt.devices.Store(new([]*Device))
	if _, err := rt.NewDevice(false); err != nil {
		return nil, err
	}
	return rt, nil
}

// NewDevice opens the device with the next index.
func (rt *Runtime) NewDevice(exclusive bool) (*Device, error) {
	rt.opening.Lock()
	defer rt.opening.Unlock()
	if rt.closed {
		return nil, ErrClosed
	}
	all := rt.all()
	d, err := openDevice(rt, len(all), exclusive)
	if err != nil {
		return nil, err
	}
	all = append(slices.Clip(all), d)
	rt.devices.Store(&all)
	if !exclusive {
		rt.bindQueues(d)
		d.startBackground()
	}
	return d, nil
}

func (rt *Runtime) all() []*Device { return *rt.devices.Load() }

// Device returns the device with an index, or nil.
func (rt *Runtime) Device(index int) *Device {
	if all := rt.all(); uint(index) < uint(len(all)) {
		return all[index]
	}
	return nil
}

// Host is equal on the ranks that can share memory.
func (rt *Runtime) Host() string { return rt.net.Host() }

// Progress advances each goroutine-safe device once.
func (rt *Runtime) Progress() (worked bool) {
	for _, d := range rt.all() {
		worked = !d.owned && d.Progress() || worked
	}
	return worked
}

// SetManual switches background progress off or on.
func (rt *Runtime) SetManual(manual bool) {
	rt.manual.Store(manual)
	for _, d := range rt.all() {
		d.alert()
	}
}

// OnFailure has fn called for each rank that has failed or will, until stop.
func (rt *Runtime) OnFailure(fn func(*PeerError)) (stop func()) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.onFailure = append(rt.onFailure, &fn)
	for _, rank := range slices.Sorted(maps.Keys(rt.failed)) {
		go fn(rt.failed[rank])
	}
	return func() {
		rt.mu.Lock()
		defer rt.mu.Unlock()
		rt.onFailure = slices.DeleteFunc(rt.onFailure, func(f *func(*PeerError)) bool { return f == &fn })
	}
}

// fail records that a rank has gone without closing.
func (rt *Runtime) fail(err *PeerError) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.failed[err.Rank] != nil {
		return
	}
	rt.failed[err.Rank] = err
	for _, fn := range rt.onFailure {
		go (*fn)(err)
	}
}

// Abort asks the launcher to end the job.
func (rt *Runtime) Abort(status int, reason string) {
	fmt.Fprintf(os.Stderr, "lci: rank %d aborts the job with status %d: %s\n", rt.rank, status, reason) // most launchers drop it
	rt.net.Abort(status, reason)
}
