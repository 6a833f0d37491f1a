package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/golci/golci/internal/bytesize"
	"github.com/golci/golci/lci"
)

// setupTag is for what ranks tell each other outside the measured rounds.
const setupTag = 1 << 40

// A bench is one rank of a running workload.
type bench struct {
	*options
	ctx  context.Context
	rt   *lci.Runtime
	rank int
	// dev carries the data, and devices that of each goroutine under
	// -device-each.
	dev     *lci.Device
	devices []*lci.Device
	// team is the ranks that are not idle. It is on dev, so that a rank which
	// waits between samples still serves the others.
	team   *lci.Team
	report *reporter

	// The rest belongs to the current trial.
	lanes    int // goroutines on each sending rank
	cleanups []func() error
}

// runRank is the life of one rank.
func runRank(ctx context.Context, o *options) error {
	start := time.Now()
	rt, err := lci.Open(ctx)
	if err != nil {
		return err
	}
	b := &bench{options: o, ctx: ctx, rt: rt, rank: rt.Rank(), dev: rt.Device(0), team: rt.Team}
	b.report = newReporter(o, b.rank)
	if err := b.profiled(b.run); err != nil {
		// Closing could wait for ranks that wait for this one.
		return fmt.Errorf("rank %d: %w", b.rank, err)
	}
	last := b.describe(0)
	if err := rt.Close(); err != nil || o.workload.prepare != nil {
		return err
	}
	ns := float64(time.Since(start))
	last.measurement = measurement{NsPerOp: ns, P50: ns, P99: ns, Max: ns, Ops: 1, Samples: []float64{ns}}
	return b.report.print(last)
}

func (b *bench) profiled(run func() error) error {
	if b.cpuProfile == "" {
		return run()
	}
	f, err := os.Create(fmt.Sprintf("%s.%d", b.cpuProfile, b.rank))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(f); err == nil {
		err = run()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, f.Close())
}

func (b *bench) run() (err error) {
	if err := b.checkRanks(b.rt.Size()); err != nil {
		return err
	}
	if b.exclusive {
		if b.dev, err = b.rt.NewExclusiveDevice(); err != nil {
			return err
		}
		b.team = b.dev.Team
	}
	if b.idle > 0 {
		if err := b.setAsideIdle(); err != nil {
			return err
		}
	}
	if b.workload.prepare != nil && b.rank < b.rt.Size()-b.idle {
		if err := b.sweep(); err != nil {
			return err
		}
	}
	if err := b.dev.Barrier(b.ctx); err != nil || !b.exclusive {
		return err
	}
	return b.dev.Flush(b.ctx)
}

// setAsideIdle connects the pair to every other rank, and narrows b.team to
// the pair.
func (b *bench) setAsideIdle() (err error) {
	peers := []int{0, 1}
	if b.rank < 2 {
		peers = nil
		for rank := 2; rank < b.rt.Size(); rank++ {
			peers = append(peers, rank)
		}
	}
	for _, peer := range peers {
		if err := b.swap(peer, nil, nil); err != nil {
			return err
		}
	}
	b.team, err = b.dev.Split(b.ctx, min(b.rank/2, 1), b.rank)
	return err
}

// swap sends out to peer and receives in from it.
func (b *bench) swap(peer int, out, in []byte) error {
	send := func() error { return b.dev.Send(b.ctx, peer, setupTag, out) }
	receive := func() error { _, err := b.dev.Recv(b.ctx, peer, setupTag, in); return err }
	if b.rank < peer {
		return steps(send, receive)
	}
	return steps(receive, send)
}

// steps calls each function in turn, until one fails.
func steps(fs ...func() error) error {
	for _, f := range fs {
		if err := f(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) sweep() error {
	if b.gc {
		defer keepCollecting()()
	}
	defer b.report.clearProgress()
	for _, size := range b.sizes {
		for _, b.lanes = range b.goroutines {
			if err := b.runTrial(size); err != nil {
				return fmt.Errorf("%s of %s: %w", b.workload.name, bytesize.Format(int64(size)), err)
			}
		}
	}
	return nil
}

func (b *bench) runTrial(size int) error {
	t, err := b.workload.prepare(b, size)
	if err != nil {
		return err
	}
	runtime.GC() // or the new buffers would start one among the samples
	m, err := b.measure(t)
	if err != nil {
		return err
	}
	r := b.describe(size)
	r.measurement = m
	err = steps(b.cleanups...)
	b.cleanups = nil
	return errors.Join(err, b.report.print(r))
}

// afterTrial has f called once all ranks have finished the current trial.
func (b *bench) afterTrial(f func() error) { b.cleanups = append(b.cleanups, f) }

// describe returns a result that lacks only its measurement.
func (b *bench) describe(size int) result {
	r := result{Workload: b.workload.name, Size: size, Ranks: b.rt.Size(), Goroutines: b.lanes, Flags: b.variant()}
	var servers []string
	for _, p := range b.dev.Stats().Peers {
		if p.Rank != b.rank && p.Rank < b.rt.Size()-b.idle && p.Server != "" {
			servers = append(servers, p.Server)
		}
	}
	slices.Sort(servers)
	switch r.Server = strings.Join(slices.Compact(servers), "+"); {
	case b.conn != "none":
		r.Server = "net.Conn"
	case r.Server == "":
		r.Server = "self"
	}
	return r
}

// device returns the device of a lane. All ranks ask for lanes in order, so
// their devices correspond.
func (b *bench) device(lane int) (*lci.Device, error) {
	if !b.deviceEach {
		return b.dev, nil
	}
	if lane == len(b.devices) {
		dev, err := b.rt.NewDevice()
		if err != nil {
			return nil, err
		}
		b.devices = append(b.devices, dev)
	}
	return b.devices[lane], nil
}
