package choose

import (
	"cmp"
	"slices"
	"strings"
)

// unusable says why no server can use the NIC under the filter, or is empty.
func (n NIC) unusable(f Filter) string {
	switch {
	case !f.Allows(n.Name):
		return "excluded by LCI_NICS"
	case !n.Up:
		return "down"
	case slices.Contains(interfaceKinds, n.Kind) && len(n.Addrs) == 0:
		return "without an address"
	}
	return ""
}

// usableNICs returns the usable NICs of a kind, fastest and nearest first, and
// otherwise what is wrong with each.
func usableNICs(m Machine, f Filter, kind Kind) (nics []NIC, why string) {
	var reasons []string
	for _, n := range m.NICs {
		if n.Kind != kind {
			continue
		}
		if why := n.unusable(f); why != "" {
			reasons = append(reasons, n.Name+" is "+why)
		} else {
			nics = append(nics, n)
		}
	}
	if nics == nil {
		return nil, strings.Join(reasons, ", ")
	}
	slices.SortStableFunc(nics, func(a, b NIC) int { return compare(a, b, m.Nodes) })
	return nics, ""
}

// compare puts the faster NIC first, and among equals the one on a given node.
func compare(a, b NIC, nodes []int) int {
	distance := func(n NIC) int {
		if slices.Contains(nodes, n.Node) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.Speed, a.Speed), cmp.Compare(distance(a), distance(b)))
}

// equalBest returns those of the sorted nics that are as good as the first.
func equalBest(nics []NIC, nodes []int) []NIC {
	return slices.DeleteFunc(slices.Clone(nics), func(n NIC) bool { return compare(nics[0], n, nodes) != 0 })
}

// interfaces returns the usable interfaces of the best kind that has any, or
// why there are none. A job on one host has only loopback, and others never.
func interfaces(m Machine, f Filter, oneHost bool) (nics []NIC, why string) {
	reasons := []string{"no interface leads to other hosts"}
	if oneHost {
		reasons[0] = "a job on one host uses only loopback"
	}
	for _, kind := range interfaceKinds {
		if (kind == Loopback) != oneHost {
			continue
		}
		if nics, why = usableNICs(m, f, kind); nics != nil {
			return nics, ""
		}
		if why != "" {
			reasons = append(reasons, why)
		}
	}
	return nil, strings.Join(reasons, ", ")
}

// setUpInterfaces returns the interfaces for the sockets that set up a fabric's
// connections. A list that allows only devices leaves the interfaces open.
func setUpInterfaces(m Machine, r Request) (nics []NIC, why string) {
	f := r.NICs
	if !f.exclude && !slices.ContainsFunc(m.NICs, func(n NIC) bool {
		return slices.Contains(interfaceKinds, n.Kind) && f.Allows(n.Name)
	}) {
		f = Filter{}
	}
	return interfaces(m, f, false)
}

// Uses reports whether the plan, made under the filter, uses a NIC, and why.
func (p *Plan) Uses(n NIC, f Filter) (used bool, why string) {
	listens := slices.Contains(names(p.Listen), n.Name)
	isInterface := slices.Contains(interfaceKinds, n.Kind)
	switch network := cmp.Or(p.Remote, p.Local); {
	case slices.Contains(p.NICs, n.Name):
		return true, "carries " + network
	case listens && network == TCP:
		return true, "carries tcp if a faster or nearer interface does not answer"
	case listens:
		return true, "sets up connections, and shows that peers are alive"
	case n.unusable(f) != "":
		return false, n.unusable(f)
	case n.Kind == p.Fabric:
		return false, "slower or farther than " + p.NICs[0]
	case n.Kind == Loopback && p.Remote != "":
		return false, "does not lead to other hosts"
	case isInterface && p.Remote != "":
		return false, "ranks below a " + string(p.Listen[0].Kind)
	case p.Remote != "":
		return false, "no chosen server is made for it"
	}
	return false, "not needed"
}

func names(nics []NIC) []string {
	var s []string
	for _, n := range nics {
		s = append(s, n.Name)
	}
	return s
}
