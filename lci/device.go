package lci

import (
	"github.com/golci/golci/lci/internal/proto"
)

// A Device is an independent set of connections, buffers and matching state:
// devices share no lock. It talks to the device with the same index on each
// other rank. Making one is not collective; what is sent to a device that does
// not exist yet waits for it.
//
// The embedded Team is that of all ranks, on this device.
type Device struct {
	*Team
}

func newDevice(d *proto.Device) *Device { return &Device{&Team{ep: d.World()}} }

// NewDevice opens a goroutine-safe device with the next index.
func (rt *Runtime) NewDevice() (*Device, error) { return rt.newDevice(false) }

// NewExclusiveDevice opens a single-owner device with the next index. It takes
// no lock and has no background progress: one goroutine at a time may use it,
// and it moves only within that owner's Progress, ProgressUntil and blocking
// calls. Waiting on a completion object does not drive it.
func (rt *Runtime) NewExclusiveDevice() (*Device, error) { return rt.newDevice(true) }

func (rt *Runtime) newDevice(exclusive bool) (*Device, error) {
	d, err := rt.rt.NewDevice(exclusive)
	if err != nil {
		return nil, err
	}
	dev := newDevice(d)
	rt.devices.Store(d.Index(), dev)
	return dev, nil
}

// Device returns the device with the given index, such as [Message.Device], or
// nil if there is none.
func (rt *Runtime) Device(index int) *Device {
	if dev, ok := rt.devices.Load(index); ok {
		return dev.(*Device)
	}
	if d := rt.rt.Device(index); d != nil { // a handler has overtaken newDevice
		return newDevice(d)
	}
	return nil
}

// Index returns the device's number: 0 for the runtime's own, then 1, 2 and so
// on in order of creation.
func (d *Device) Index() int { return d.ep.Device.Index() }

// Close closes the device as [Runtime.Close] does. Device 0 closes only with
// its runtime.
func (d *Device) Close() error { return d.ep.Device.Close() }
