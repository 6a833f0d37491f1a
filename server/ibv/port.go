//go:build ibv && linux && cgo

package ibv

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/golci/golci/server"
)

// A port is one port of a device.
type port struct {
	device     string
	number     int
	active     bool
	ethernet   bool // RoCE, not InfiniBand
	needsGRH   bool
	lid        uint16
	mtu        int
	maxMessage uint32
	rate       int // in units of 0.5 Gb/s
	gids       []gid
}

func (p port) String() string { return fmt.Sprintf("%s:%d", p.device, p.number) }

// A gid is an entry of a port's table of addresses.
type gid struct {
	index    int
	addr     netip.Addr
	routable bool   // RoCE v2
	nic      string // the network interface behind a RoCE address
}

// linkRate multiplies a port's width and speed, which verbs gives as single bits.
func linkRate(width, speed int) int {
	lanes := map[int]int{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	perLane := map[int]int{1: 5, 2: 10, 4: 20, 8: 20, 16: 28, 32: 50, 64: 100, 128: 200}
	return lanes[width] * perLane[speed]
}

// merit orders RoCE addresses by how likely other hosts are to reach them.
func (g gid) merit() int {
	switch addr := g.addr.Unmap(); {
	case !g.routable:
		return 0
	case addr.IsLinkLocalUnicast():
		return 1
	case addr.Is6():
		return 2
	}
	return 3
}

// choosePort returns the port for a server, with the GID to use as its first.
// It prefers InfiniBand, then speed, then a good address. Devices take turns
// among equals, in the same order on every host.
func choosePort(ports []port, opts server.Options) (port, error) {
	var usable []port
	var reasons []string
	for _, p := range ports {
		var err error
		if p.gids, err = p.usableGIDs(opts); err != nil {
			reasons = append(reasons, fmt.Sprint(p, " ", err))
			continue
		}
		usable = append(usable, p)
	}
	switch {
	case len(ports) == 0:
		return port{}, errors.New("this host has no InfiniBand or RoCE device")
	case len(usable) == 0:
		return port{}, fmt.Errorf("no port can be used: %s", strings.Join(reasons, "; "))
	}
	slices.SortFunc(usable, func(a, b port) int {
		return cmp.Or(better(a, b), cmp.Compare(a.device, b.device), a.number-b.number)
	})
	best := usable[0]
	usable = slices.DeleteFunc(usable, func(p port) bool { return better(best, p) != 0 })
	return usable[opts.Device%len(usable)], nil
}

// better is negative if a is better than b, and zero if they are as good.
func better(a, b port) int {
	if a.ethernet != b.ethernet {
		if a.ethernet {
			return 1
		}
		return -1
	}
	return cmp.Or(b.rate-a.rate, b.gids[0].merit()-a.gids[0].merit())
}

// usableGIDs returns the GIDs that opts permits, best first, or why none is.
// The user may name the device or, on RoCE, the interface.
func (p port) usableGIDs(opts server.Options) ([]gid, error) {
	gids := slices.DeleteFunc(slices.Clone(p.gids), func(g gid) bool { return g.addr.IsUnspecified() })
	switch {
	case !p.active:
		return nil, errors.New("is down")
	case len(gids) == 0:
		return nil, errors.New("has no address")
	}
	gids = slices.DeleteFunc(gids, func(g gid) bool { return opts.NIC != "" && opts.NIC != p.device && opts.NIC != g.nic })
	if len(gids) == 0 {
		return nil, fmt.Errorf("is not on %s", opts.NIC)
	}
	gids = slices.DeleteFunc(gids, func(g gid) bool { return !opts.AllowNIC(p.device) && (g.nic == "" || g.nic != opts.NIC) })
	if len(gids) == 0 {
		return nil, errors.New("is not allowed")
	}
	slices.SortStableFunc(gids, func(a, b gid) int { return b.merit() - a.merit() })
	return gids, nil
}
