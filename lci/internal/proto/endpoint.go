package proto

import "github.com/golci/golci/handlers"

// An Endpoint is a matching space of a group on a device.
type Endpoint struct {
	Device *Device
	Group  *Group
	// collective is 1 in the private space of the group's collectives.
	collective uint32
}

// World returns the endpoint of all ranks on d.
func (d *Device) World() Endpoint { return Endpoint{Device: d, Group: d.rt.world} }

// On returns e on another device. It panics if that is of another runtime.
func (e Endpoint) On(d *Device) Endpoint {
	if d.rt != e.Group.rt {
		panic("lci: the team and the device belong to different runtimes")
	}
	e.Device = d
	return e
}

// With returns the endpoint of g on e's device.
func (e Endpoint) With(g *Group) Endpoint { return Endpoint{Device: e.Device, Group: g} }

// Collective returns the private space of e's collectives.
func (e Endpoint) Collective() Endpoint {
	e.collective = 1
	return e
}

// space returns this rank's name for e's matching space.
func (e *Endpoint) space() uint32 { return e.Group.id<<1 | e.collective }

// target returns the world rank of a member, and its name for e's matching
// space. The rank is negative if there is no such member or group.
func (e *Endpoint) target(rank int) (world int32, space uint32) {
	g := e.Group
	switch {
	case uint(rank) >= uint(g.size):
		return -1, 0
	case g.world == nil:
		return int32(rank), e.collective
	case g.freed.Load():
		return -1, 0
	}
	return g.world[rank], g.ids[rank]<<1 | e.collective
}

// badTarget explains why target failed, or else why the tag cannot be sent.
func (e *Endpoint) badTarget(rank int) error {
	switch {
	case e.Group.freed.Load():
		return errTeamFreed
	case uint(rank) >= uint(e.Group.size):
		return invalid("there is no rank %d in a team of %d", rank, e.Group.size)
	}
	return invalid("AnyTag is a wildcard, and cannot be sent")
}

// Route sets where the active messages with tag go: on all devices if e's is
// device 0, and otherwise on e's alone.
func (e Endpoint) Route(tag uint64, r handlers.Route) {
	rt := e.Device.rt
	e.Group.setRoute(routeScope{e.space(), e.Device.index}, tag, r)
	rt.routeVersion.Add(1)
	for _, d := range rt.all() {
		if d == e.Device || e.Device.index == 0 {
			if r.Queue != nil {
				d.Bind(r.Queue)
			}
			d.Drained()
		}
	}
}
