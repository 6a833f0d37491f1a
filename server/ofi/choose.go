//go:build ofi && linux && cgo

package ofi

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/golci/golci/server"
)

// An offer is one way to open an endpoint.
type offer struct {
	provider string // "core", or "core;utility"
	version  int    // of the provider: 117 in libfabric 1.17, 206 in 2.6
	fabric   string
	nic      string
	addr     netip.Addr // of the interface, if the provider uses IP addresses
}

func (o offer) core() string {
	core, _, _ := strings.Cut(o.provider, ";")
	return core
}

// reach orders the offers of a provider by how likely peers are to reach them.
func (o offer) reach() (order int) {
	switch {
	case o.addr.IsLinkLocalUnicast():
		order = 4
	case o.addr.IsLoopback():
		order = 2
	}
	if o.addr.Is6() {
		order++
	}
	return order
}

// devices returns the kernel's names for the NICs that an offer may use.
// Providers name their domains each in its own way.
func (o offer) devices() []string {
	switch o.core() {
	case "shm":
		return nil
	case "efa":
		return []string{strings.TrimSuffix(o.nic, "-rdm")}
	case "verbs":
		return []string{strings.TrimSuffix(strings.TrimSuffix(o.nic, "-xrc"), "-dgram")}
	case "opx":
		if unit, ok := strings.CutPrefix(o.nic, "ib"); ok {
			return []string{"hfi1_" + unit}
		}
	case "psm2":
		return strings.Split(o.nic, ";")
	}
	return []string{o.nic}
}

func (o offer) permitted(opts server.Options) bool {
	if opts.OneHost && o.traits().sockets {
		return o.addr.IsLoopback() && opts.AllowNIC(o.nic)
	}
	return !slices.ContainsFunc(o.devices(), func(name string) bool {
		return opts.NIC != "" && opts.NIC != name || !opts.AllowNIC(name)
	})
}

// choose takes the first provider that is permitted, since libfabric lists the
// best first. Ranks and devices take turns among its NICs on one fabric.
func choose(offers []offer, opts server.Options) (offer, error) {
	var usable []offer
	for _, o := range offers {
		if o.permitted(opts) && (usable == nil || o.provider == usable[0].provider) {
			usable = append(usable, o)
		}
	}
	if usable == nil {
		return offer{}, fmt.Errorf("none of libfabric's interfaces (%s) suits this rank: see LCI_NICS and FI_PROVIDER", describe(offers))
	}
	best := slices.MinFunc(usable, func(a, b offer) int { return cmp.Compare(a.reach(), b.reach()) })
	var nics []offer
	for _, o := range usable {
		seen := slices.ContainsFunc(nics, func(n offer) bool { return n.nic == o.nic })
		if !seen && o.fabric == best.fabric && o.reach() == best.reach() {
			nics = append(nics, o)
		}
	}
	return nics[(opts.Rank+opts.Device)%len(nics)], nil
}

func describe(offers []offer) string {
	var names []string
	for _, o := range offers {
		names = append(names, o.core()+" on "+o.nic)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
