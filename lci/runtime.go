package lci

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/golci/golci/lci/internal/proto"
)

// A Runtime is one rank's membership of a job. It is safe for concurrent use.
//
// The embedded Team is that of all ranks, the world, on device 0.
type Runtime struct {
	*Team
	rt       *proto.Runtime
	devices  sync.Map // index to *Device
	stopDump func()
}

// Open joins the job that this process was launched in, with the settings of
// the environment. A process that was started alone is rank 0 of 1. All ranks
// open their runtimes in the same order. The context bounds only the opening.
func Open(ctx context.Context) (*Runtime, error) { return Config{}.Open(ctx) }

// Open is like the function [Open], with the settings of c before those of the
// environment.
func (c Config) Open(ctx context.Context) (*Runtime, error) {
	c, err := c.resolve()
	if err != nil {
		return nil, err
	}
	network, err := c.join(ctx)
	if err != nil {
		return nil, err
	}
	core, err := proto.Open(network, proto.Config{
		Logger:       c.Logger,
		Budget:       c.Budget,
		MaxPutMD:     c.MaxPutMD,
		Allocator:    c.Allocator,
		Manual:       c.ManualProgress,
		CloseTimeout: c.CloseTimeout,
	})
	if err != nil {
		return nil, errors.Join(err, network.Close())
	}
	first := newDevice(core.Device(0))
	rt := &Runtime{Team: first.Team, rt: core}
	rt.devices.Store(0, first)
	rt.stopDump = rt.dumpOn(c.DumpSignal)
	return rt, nil
}

// Close ends this rank's part in the job. It is not collective. Pending
// receives fail with [ErrClosed], and what was accepted for sending is delivered
// to the ranks that are still open, for up to [Config.CloseTimeout]. The error
// says what was dropped. Close also closes all devices, whose single owners must
// have finished, and deregisters all regions.
func (rt *Runtime) Close() error {
	err := rt.rt.Close()
	rt.stopDump()
	return err
}

// Progress calls [Team.Progress] on each goroutine-safe device.
func (rt *Runtime) Progress() bool { return rt.rt.Progress() }

// SetManualProgress switches background progress off or on again. While it is
// off, devices move only within Progress or while a goroutine waits for them.
func (rt *Runtime) SetManualProgress(manual bool) { rt.rt.SetManual(manual) }

// OnFailure has fn called once, on a goroutine of its own, for each rank that
// is or has been found dead. A rank's death is noticed if any operation has
// named it, or it has contacted this rank. A rank that closes is not dead.
// After stop, fn is not called for deaths that are found later.
func (rt *Runtime) OnFailure(fn func(*PeerError)) (stop func()) { return rt.rt.OnFailure(fn) }

// Abort ends the whole job with an exit status. It does not return.
func (rt *Runtime) Abort(status int, reason string) {
	rt.rt.Abort(status, reason)
	os.Exit(status)
}
