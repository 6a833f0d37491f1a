package proto

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/golci/golci/internal/segment"
	"github.com/golci/golci/lci/internal/wire"
)

// exposed keeps alive, for good, the memory that peers could still reach when
// closing ran out of time.
var exposed struct {
	sync.Mutex
	buffers [][]byte
}

func keepAlive(buf []byte) {
	exposed.Lock()
	defer exposed.Unlock()
	exposed.buffers = append(exposed.buffers, buf)
}

// Close closes all devices and regions, and leaves the job.
func (rt *Runtime) Close() error {
	rt.opening.Lock()
	again := rt.closed
	rt.closed = true
	rt.opening.Unlock()
	if again {
		return ErrClosed
	}
	ctx, cancel := context.WithTimeout(context.Background(), rt.cfg.CloseTimeout)
	defer cancel()

	// Device 0 leaves last, because leases end through it. The others close
	// side by side, since a peer may close them in any order.
	devices := rt.all()
	errs := make([]error, len(devices), len(devices)+2)
	var others atomic.Int32
	devices[0].beginClose()
	for i, d := range devices[1:] {
		if d.beginClose() {
			others.Add(1)
			go func() {
				errs[i+1] = d.endClose(ctx)
				others.Add(-1)
				devices[0].activity.WakeAll()
			}()
		}
	}
	regions := rt.regions.close()
	for _, r := range regions {
		defer segment.Hold(r.buf).Release() // accepted posts may have their buffers there
		_ = r.PostDeregister(nil)           // the program may have started it
	}
	for _, r := range regions {
		if r.wait(ctx) != nil {
			keepAlive(r.buf)
		}
	}
	_ = devices[0].activity.Wait(context.Background(), func() bool { return others.Load() == 0 }) // only a context fails it
	for _, d := range devices[1:] {                                                               // the program may be closing one just now
		_ = d.activity.Wait(ctx, d.gone.Load) // at the deadline the network goes regardless
	}
	errs[0] = devices[0].endClose(ctx)
	if n := len(rt.regions.close()); n > 0 {
		errs = append(errs, fmt.Errorf("lci: %d regions were still in use by other ranks, and stay allocated: %w", n, ctx.Err()))
	}
	return errors.Join(append(errs, rt.net.Close())...)
}

// Close closes a device other than the first.
func (d *Device) Close() error {
	if d.index == 0 {
		return invalid("device 0 closes with its runtime")
	}
	if !d.beginClose() {
		return ErrClosed
	}
	ctx, cancel := context.WithTimeout(context.Background(), d.rt.cfg.CloseTimeout)
	defer cancel()
	return d.endClose(ctx)
}

// beginClose stops new work, here and from peers. It reports false if that was
// done before. It takes the lock, and takes the device from a single owner.
func (d *Device) beginClose() bool {
	if d.exclusive {
		d.exclusive = false
		d.startBackground()
	}
	d.lock()
	defer d.leave()
	if d.closing {
		return false
	}
	d.pollForCaller() // to learn of the peers that have linked
	d.closing = true
	for _, p := range d.peers {
		d.announceClosing(p)
	}
	d.purge(func(uint32) bool { return true }, ErrClosed, wire.Closed)
	for i := range d.recent {
		d.recent[i].Store(nil)
	}
	return true
}

func (d *Device) announceClosing(p *peer) {
	d.review(p)
	if int(p.rank) != d.rt.rank {
		d.control(p, wire.Head(wire.Closing, 0), 0, nil)
	} else {
		d.onClosing(p)
	}
}

// onClosing fails what still waits to go to a peer that will not take it.
func (d *Device) onClosing(p *peer) {
	p.closing = true
	d.review(p)
	err := &PeerError{Rank: int(p.rank), Err: ErrPeerClosed}
	for c := range answers {
		for o := p.queues[c].first; o != nil; o = p.queues[c].first {
			d.finish(o, err)
		}
	}
}

// owesBye reports whether the last frame to p is due.
func (d *Device) owesBye(p *peer) bool {
	return d.leaving && !p.bye && p.active == 0 && len(p.control) == 0 && int(p.rank) != d.rt.rank
}

// parted reports whether p has all that it will get. Unless its server's frames
// outlive this side, that takes its hanging up in answer to Bye.
func (d *Device) parted(p *peer) bool {
	switch {
	case p.gone != nil:
		return true
	case p.conn == nil || int(p.rank) == d.rt.rank:
		return p.active == 0
	}
	return p.byeOut && p.caps.Durable
}

// endClose delivers what was accepted until ctx ends, and frees the device.
func (d *Device) endClose(ctx context.Context) error {
	d.lock()
	d.leaving = true
	for _, p := range d.peers {
		d.stall(p)
	}
	d.pollForCaller()
	d.leave()
	parted := 0
	timeout := d.activity.Wait(ctx, func() bool {
		d.lock()
		defer d.unlock()
		for parted < len(d.peers) && d.parted(d.peers[parted]) {
			parted++
		}
		if parted < len(d.peers) || d.hasMail.Load() {
			return false
		}
		parted = 0 // a peer may have linked since it was passed
		return !slices.ContainsFunc(d.peers, func(p *peer) bool { return !d.parted(p) })
	})

	d.lock()
	errs := []error{d.lost}
	if timeout != nil {
		errs = append(errs, d.dropped(timeout))
	}
	d.flush()
	errs = append(errs, d.port.Close())
	d.closed = true
	d.mailMu.Lock()
	d.gone.Store(true)
	d.mailMu.Unlock()
	d.activity.WakeAll()
	d.readMail()
	for _, p := range d.peers {
		d.abandon(p, ErrClosed)
	}
	d.purge(func(uint32) bool { return true }, ErrClosed, wire.Closed)
	for key := range d.pins {
		d.dropPins(key.region)
	}
	d.dispatch(unlimited) // every post gets its signal
	d.unlock()
	d.alert()
	<-d.stopped
	d.alarm.Close()
	return errors.Join(errs...)
}

// dropped describes what closing has not delivered, and keeps alive what peers
// may still read or write.
func (d *Device) dropped(cause error) error {
	for _, o := range d.slots {
		if o.memory != nil {
			keepAlive(o.buf)
		}
	}
	var ranks []int32
	for _, p := range d.peers {
		// A peer that was sent nothing of the program's has lost nothing.
		if !d.parted(p) && (p.active > 0 || !p.caps.Durable && p.Sent+p.Received > 0) {
			ranks = append(ranks, p.rank)
		}
	}
	if len(ranks) == 0 {
		return nil
	}
	slices.Sort(ranks)
	return fmt.Errorf("lci: closing device %d dropped %d unfinished operations: ranks %v had not taken everything within CloseTimeout (LCI_CLOSE_TIMEOUT), %v: %w",
		d.index, d.open, ranks, d.rt.cfg.CloseTimeout, cause)
}
