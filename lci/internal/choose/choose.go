// Package choose decides which servers and NICs a rank uses. The decision is a
// pure function of a described [Machine] and the settings.
package choose

import (
	"fmt"
	"slices"
	"strings"
)

// Names of the library's own servers. Those of the fabrics are build tags too.
const (
	SHM  = "shm"
	TCP  = "tcp"
	OFI  = "ofi"
	IBV  = "ibv"
	PSM2 = "psm2"
)

// Known lists the library's own servers, whether or not they are built in.
var Known = []string{SHM, IBV, PSM2, OFI, TCP}

// A Request is what the program and the user ask for.
type Request struct {
	Servers, NICs Filter
	// Built names the servers of [Known] that are in the binary.
	Built []string
	// Custom names the program's own servers, best first.
	Custom []string
	// Provider is the list in FI_PROVIDER, which narrows what libfabric offers.
	Provider string
	// OneHost says that all ranks can share memory.
	OneHost bool
}

// A Plan is what a rank uses.
type Plan struct {
	// Local is the server for ranks on this host, and Remote the one for all
	// others. Remote is empty if the job has one host.
	Local, Remote string
	// Fabric is the kind of RDMA device in NICs, if any.
	Fabric Kind
	// NICs are the equally good NICs of the server other than shm. If there are
	// none, the server finds its own.
	NICs []string
	// Listen are the interfaces on which the rank accepts TCP, best first.
	Listen []NIC
	// Why says, for each server, why it is or is not used.
	Why map[string]string
	// Notice points out hardware that the binary was built without.
	Notice string
}

// An option is a way to use a server.
type option struct {
	server string
	// kind is the device that it needs; with none, it runs on interfaces.
	kind Kind
	// native says that the server is made for the device.
	native bool
}

// options are in order of preference. Those after TCP are for users who ask.
var options = []option{
	{OFI, Slingshot, true},
	{OFI, EFA, true},
	{PSM2, OmniPath, true},
	{IBV, InfiniBand, true},
	{OFI, OmniPath, true},
	{IBV, RoCE, true},
	{server: TCP},
	{server: IBV, kind: SoftRoCE},
	{server: OFI, kind: InfiniBand},
	{server: OFI, kind: RoCE},
	{server: OFI, kind: IWARP},
	{server: IBV, kind: OmniPath},
	{server: OFI},
	{server: PSM2},
}

// Choose makes the plan for a rank. It calls describe only if the answer
// depends on the machine. The plan's Why is complete even after an error.
func Choose(describe func() Machine, r Request) (Plan, error) {
	servers := slices.Concat(r.Custom, Known)
	p := Plan{Why: make(map[string]string)}
	for _, s := range servers {
		if why := r.barred(s); why != "" {
			p.Why[s] = why
		}
	}
	if r.barred(SHM) == "" {
		p.Local, p.Why[SHM] = SHM, "reaches the ranks on this host, and no others"
	}
	var m Machine
	enough := r.OneHost && p.Local != ""
	if !enough || !r.NICs.Empty() {
		m = describe()
	}
	best, rest := "", "not needed on one host"
	if !enough {
		best = p.pick(m, r)
		rest = "ranks below " + best
	}
	for _, s := range servers {
		if p.Why[s] == "" {
			p.Why[s] = rest
		}
	}
	if err := r.Servers.Check(servers); err != nil {
		return p, fmt.Errorf("LCI_SERVERS: %w", err)
	}
	// The program's own servers may have NICs that are not described.
	if err := r.NICs.Check(names(m.NICs)); err != nil && len(r.Custom) == 0 {
		return p, fmt.Errorf("LCI_NICS: %w", err)
	}
	if !enough && best == "" {
		var reasons []string
		for _, s := range servers {
			reasons = append(reasons, s+": "+p.Why[s])
		}
		return p, fmt.Errorf("no server can reach every rank:\n\t%s", strings.Join(reasons, "\n\t"))
	}
	if p.Local == "" {
		p.Local = best
	}
	if !r.OneHost {
		p.Remote = best
	}
	if p.Listen == nil && !r.OneHost {
		var why string
		if p.Listen, why = setUpInterfaces(m, r); p.Listen == nil {
			return p, fmt.Errorf("%s needs an IP interface to set up connections: %s", best, why)
		}
	}
	return p, nil
}

// barred says why a server is out of the question on any machine.
func (r Request) barred(server string) string {
	switch {
	case !r.Servers.Allows(server):
		return "excluded by LCI_SERVERS"
	case slices.Contains(r.Built, server), slices.Contains(r.Custom, server):
		return ""
	case server == SHM:
		return "exists only on Linux"
	}
	return "not in this binary: build with cgo and -tags " + server
}

// pick returns the best server other than shm, or "", and records its NICs and
// what is wrong with the others.
func (p *Plan) pick(m Machine, r Request) (best string) {
	for _, s := range r.Custom {
		if r.barred(s) == "" {
			p.Why[s] = "supplied by the program"
			return s
		}
	}
	usable := make(map[string]bool)
	var missed *option
	for _, o := range options {
		nics, why := o.find(m, r)
		switch {
		case r.barred(o.server) != "":
			if why == "" && o.native && best == "" && missed == nil && r.Servers.Allows(o.server) {
				missed = &o
			}
		case usable[o.server]:
		case why != "":
			// Hardware that is there but unusable is the more telling reason.
			if p.Why[o.server] == "" || p.Why[o.server] == absent(o.server) {
				p.Why[o.server] = why
			}
		case best != "":
			usable[o.server], p.Why[o.server] = true, ""
			if !o.native && o.server != TCP {
				p.Why[o.server] = "not made for this hardware: used only if LCI_SERVERS leaves nothing better"
			}
		default:
			usable[o.server], best = true, o.server
			p.adopt(o, nics, m, r)
			if missed != nil && !o.native {
				p.Notice = fmt.Sprintf("this host has %s, but the program was built without a server for it and uses %s: build with cgo and -tags %s, or set LCI_SERVERS=^%[3]s",
					missed.kind, best, missed.server)
			}
		}
	}
	return best
}

// adopt makes o, on the best of nics, the plan.
func (p *Plan) adopt(o option, nics []NIC, m Machine, r Request) {
	p.Fabric = o.kind
	if o.server == TCP {
		p.Listen = nics
	}
	// On one host a fabric library has better ways than loopback.
	if o.server == TCP || o.kind != "" || !r.OneHost {
		p.NICs = names(equalBest(nics, m.Nodes))
	}
	switch {
	case o.native:
		p.Why[o.server] = fmt.Sprintf("made for %s", o.kind)
	case o.server == TCP:
		p.Why[o.server] = "no server for faster hardware is usable"
	default:
		p.Why[o.server] = "nothing better is allowed"
	}
}

// find returns the NICs that o could use, best first, or why it cannot be used.
func (o option) find(m Machine, r Request) (nics []NIC, why string) {
	switch {
	case o.kind != "":
		nics, why = usableNICs(m, r.NICs, o.kind)
		if nics == nil && why == "" {
			why = absent(o.server)
		}
		if nics != nil && o.server == OFI && onlyIP(r.Provider) {
			return nil, "FI_PROVIDER allows no provider for " + string(o.kind)
		}
		return nics, why
	case o.server == TCP || o.server == OFI && !r.OneHost:
		return interfaces(m, r.NICs, r.OneHost)
	case r.OneHost:
		return nil, "" // the library's own shared memory
	}
	return nil, absent(o.server)
}

// onlyIP reports whether a list of libfabric's providers has only those that run
// on IP interfaces or within a host.
func onlyIP(providers string) bool {
	cores := slices.DeleteFunc(strings.FieldsFunc(strings.ToLower(providers), func(r rune) bool { return r == ',' || r == ';' }),
		func(name string) bool { return strings.HasPrefix(name, "ofi_") })
	return len(cores) > 0 && !slices.ContainsFunc(cores, func(name string) bool {
		return !slices.Contains([]string{"tcp", "net", "udp", "sockets", "shm"}, name)
	})
}

// absent is the reason for a server that has no device at all.
func absent(server string) string {
	return map[string]string{
		IBV:  "no InfiniBand or RoCE device",
		PSM2: "no Omni-Path device",
		OFI:  "no Slingshot, EFA or Omni-Path device",
	}[server]
}
