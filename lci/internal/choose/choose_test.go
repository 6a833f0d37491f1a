package choose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func ifc(name string, kind Kind, speed, node int) NIC {
	return NIC{Name: name, Kind: kind, Up: true, Speed: speed, Node: node, Addrs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
}

func dev(name string, kind Kind, node int) NIC {
	return NIC{Name: name, Kind: kind, Up: true, Speed: 200_000, Node: node}
}

func down(n NIC) NIC { n.Up = false; return n }

var (
	lo      = ifc("lo", Loopback, 0, -1)
	docker0 = ifc("docker0", Bridge, 0, -1)
	eth0    = ifc("eth0", Physical, 1000, 0)
)

// host returns a machine with the usual interfaces, and more.
func host(more ...NIC) Machine { return Machine{NICs: append([]NIC{lo, docker0, eth0}, more...)} }

func boundTo(m Machine, nodes ...int) Machine { m.Nodes = nodes; return m }

var (
	plain      = []string{SHM, TCP}
	infiniBand = host(dev("mlx5_0", InfiniBand, 0), ifc("ib0", Physical, 200_000, 0))
	omniPath   = host(dev("hfi1_0", OmniPath, 0))
	slingshot  = host(dev("cxi0", Slingshot, 0), dev("cxi1", Slingshot, 0), dev("cxi2", Slingshot, 1), dev("cxi3", Slingshot, 1))
)

func mustFilter(t require.TestingT, s string) Filter {
	f, err := ParseFilter(s)
	require.NoError(t, err)
	return f
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		machine       Machine
		servers, nics string
		provider      string
		built, custom []string // built is all, by default
		oneHost       bool

		want   string // local/remote NICs interfaces
		notice string
		fails  []string
	}{
		"one host has shm alone":          {machine: infiniBand, oneHost: true, want: "shm/ [] []"},
		"one host without shm":            {machine: host(), built: []string{TCP}, oneHost: true, want: "tcp/ [lo] [lo]"},
		"installed libraries don't count": {machine: host(), want: "shm/tcp [eth0] [eth0]"},
		"InfiniBand":                      {machine: infiniBand, want: "shm/ibv [mlx5_0] [ib0 eth0]"},
		"RoCE":                            {machine: host(dev("bnxt_re0", RoCE, 0)), want: "shm/ibv [bnxt_re0] [eth0]"},
		"InfiniBand before RoCE":          {machine: host(dev("mlx5_0", RoCE, 0), dev("mlx5_1", InfiniBand, 0)), want: "shm/ibv [mlx5_1] [eth0]"},
		"InfiniBand that is down":         {machine: host(down(dev("mlx5_0", InfiniBand, 0))), want: "shm/tcp [eth0] [eth0]"},
		"Slingshot before a RoCE card":    {machine: host(dev("mlx5_0", RoCE, 0), dev("cxi0", Slingshot, 0)), want: "shm/ofi [cxi0] [eth0]"},
		"EFA":                             {machine: host(dev("rdmap0s6", EFA, 0)), want: "shm/ofi [rdmap0s6] [eth0]"},
		"Omni-Path":                       {machine: omniPath, want: "shm/psm2 [hfi1_0] [eth0]"},
		"Omni-Path without psm2":          {machine: omniPath, built: []string{SHM, TCP, OFI, IBV}, want: "shm/ofi [hfi1_0] [eth0]"},
		"iWARP":                           {machine: host(dev("cxgb4_0", IWARP, 0)), want: "shm/tcp [eth0] [eth0]"},
		"software RoCE":                   {machine: host(dev("rxe0", SoftRoCE, -1)), want: "shm/tcp [eth0] [eth0]"},
		"the program's own server":        {machine: infiniBand, custom: []string{"mine"}, want: "shm/mine [] [ib0 eth0]"},

		"EFA doesn't select verbs":       {machine: host(dev("efa_0", EFA, 0)), built: []string{SHM, TCP, IBV}, want: "shm/tcp [eth0] [eth0]", notice: "-tags ofi"},
		"Omni-Path doesn't select verbs": {machine: omniPath, built: []string{SHM, TCP, IBV}, want: "shm/tcp [eth0] [eth0]", notice: "-tags psm2"},
		"built without verbs":            {machine: infiniBand, built: plain, want: "shm/tcp [ib0] [ib0 eth0]", notice: "-tags ibv"},
		"no notice of what is excluded":  {machine: infiniBand, built: plain, servers: "^ibv", want: "shm/tcp [ib0] [ib0 eth0]"},

		"a container's own interface": {machine: Machine{NICs: []NIC{lo, docker0, ifc("eth0", Virtual, 0, -1)}}, want: "shm/tcp [eth0] [eth0]"},
		"a tunnel loses":              {machine: host(ifc("tun0", Virtual, 0, -1)), want: "shm/tcp [eth0] [eth0]"},
		"a bridge if nothing else":    {machine: host(), nics: "^eth*", want: "shm/tcp [docker0] [docker0]"},
		"unbound ranks use all NICs":  {machine: boundTo(slingshot, 0, 1), want: "shm/ofi [cxi0 cxi1 cxi2 cxi3] [eth0]"},
		"bound ranks use near NICs":   {machine: boundTo(slingshot, 1), want: "shm/ofi [cxi2 cxi3] [eth0]"},
		"no NIC is near":              {machine: boundTo(slingshot, 2), want: "shm/ofi [cxi0 cxi1 cxi2 cxi3] [eth0]"},
		"fast before near":            {machine: boundTo(host(ifc("eth1", Physical, 100_000, 1)), 0), want: "shm/tcp [eth1] [eth1 eth0]"},

		"tcp alone":                {machine: infiniBand, servers: "tcp", want: "tcp/tcp [ib0] [ib0 eth0]"},
		"tcp alone on one host":    {machine: infiniBand, servers: " TCP\r\n", oneHost: true, want: "tcp/ [lo] [lo]"},
		"verbs alone on one host":  {machine: host(dev("rxe0", SoftRoCE, -1)), servers: "ibv", oneHost: true, want: "ibv/ [rxe0] []"},
		"ofi alone on one host":    {machine: host(), servers: "ofi", oneHost: true, want: "ofi/ [] []"},
		"psm2 alone on one host":   {machine: host(), servers: "psm2", oneHost: true, want: "psm2/ [] []"},
		"ofi on request":           {machine: host(), servers: "^tcp", want: "shm/ofi [eth0] [eth0]"},
		"order is no preference":   {machine: host(), servers: "ofi,tcp,shm", want: "shm/tcp [eth0] [eth0]"},
		"a device excluded":        {machine: infiniBand, nics: "^mlx5_*", want: "shm/tcp [ib0] [ib0 eth0]"},
		"only an interface":        {machine: infiniBand, nics: "eth0", want: "shm/tcp [eth0] [eth0]"},
		"only devices":             {machine: slingshot, nics: "cxi[13]", want: "shm/ofi [cxi1 cxi3] [eth0]"},
		"a device, an interface":   {machine: infiniBand, nics: "mlx5_0, eth0", want: "shm/ibv [mlx5_0] [eth0]"},
		"a pattern may miss":       {machine: host(), nics: "^virbr*", want: "shm/tcp [eth0] [eth0]"},
		"own server, own NIC name": {machine: host(), custom: []string{"mine"}, nics: "odd0", want: "shm/mine [] [eth0]"},

		"an IP provider on a fabric":   {machine: infiniBand, servers: "shm,ofi", provider: "tcp;ofi_rxm", want: "shm/ofi [ib0] [ib0 eth0]"},
		"an IP provider does not rank": {machine: slingshot, provider: "TCP,shm", want: "shm/tcp [eth0] [eth0]"},
		"the fabric's own provider":    {machine: slingshot, provider: "tcp,cxi", nics: "cxi0", want: "shm/ofi [cxi0] [eth0]"},
		"an excluded IP provider":      {machine: slingshot, provider: "^tcp", nics: "cxi0", want: "shm/ofi [cxi0] [eth0]"},

		"shm between hosts": {machine: host(), servers: "shm", fails: []string{"shm: reaches the ranks on this host, and no others", "tcp: excluded by LCI_SERVERS"}},
		"not built":         {machine: infiniBand, servers: "ibv", built: plain, oneHost: true, fails: []string{"ibv: not in this binary: build with cgo and -tags ibv"}},
		"no hardware":       {machine: host(dev("efa_0", EFA, 0)), servers: "ibv,psm2", fails: []string{"ibv: no InfiniBand or RoCE device", "psm2: no Omni-Path device"}},
		"dead hardware":     {machine: host(down(dev("mlx5_0", RoCE, 0))), servers: "ibv", fails: []string{"ibv: mlx5_0 is down"}},
		"no interface left": {machine: host(), nics: "^eth0,docker0", built: plain, fails: []string{"eth0 is excluded by LCI_NICS, docker0 is excluded"}},
		"no set-up path":    {machine: slingshot, nics: "^eth0,docker0", fails: []string{"ofi needs an IP interface"}},
		"loopback excluded": {machine: host(), servers: "tcp", nics: "eth0", oneHost: true, fails: []string{"only loopback, lo is excluded"}},
		"unknown server":    {machine: host(), servers: "^tpc", oneHost: true, fails: []string{`"tpc" (did you mean tcp?)`}},
		"unknown NIC":       {machine: host(), nics: "^eht0", oneHost: true, fails: []string{`"eht0" (did you mean eth0?)`}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.built == nil {
				c.built = Known
			}
			r := Request{mustFilter(t, c.servers), mustFilter(t, c.nics), c.built, c.custom, c.provider, c.oneHost}
			p, err := Choose(func() Machine { return c.machine }, r)
			for _, want := range c.fails {
				require.ErrorContains(t, err, want)
			}
			if c.fails != nil {
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, fmt.Sprintf("%s/%s %v %v", p.Local, p.Remote, p.NICs, names(p.Listen)))
			require.Contains(t, p.Notice, c.notice)
			require.Equal(t, c.notice == "", p.Notice == "", p.Notice)
		})
	}
}

func TestOneHostDoesNotLookAtTheMachine(t *testing.T) {
	p, err := Choose(nil, Request{Built: Known, OneHost: true})
	require.NoError(t, err)
	require.Equal(t, SHM, p.Local)
}

func TestWhatIsExcludedIsNeverUsed(t *testing.T) {
	all := host(dev("a", Slingshot, 0), dev("b", EFA, 1), dev("c", OmniPath, 0), dev("d", InfiniBand, 1), dev("e", RoCE, 0),
		dev("f", SoftRoCE, -1), dev("g", IWARP, 0), down(dev("h", InfiniBand, 0)), ifc("tun0", Virtual, 0, -1)).NICs
	rapid.Check(t, func(t *rapid.T) {
		m := Machine{NICs: some(t, all), Nodes: some(t, []int{0, 1})}
		exclude := func(names []string) Filter {
			return mustFilter(t, "^none*,"+strings.Join(some(t, names), ","))
		}
		r := Request{Servers: exclude(Known), NICs: exclude(names(m.NICs)), Built: some(t, Known), OneHost: rapid.Bool().Draw(t, "one host")}
		p, err := Choose(func() Machine { return m }, r)
		for _, s := range Known {
			require.NotEmpty(t, p.Why[s], s)
		}
		if err != nil {
			return
		}
		require.Equal(t, r.OneHost, p.Remote == "")
		for _, s := range []string{p.Local, p.Remote} {
			require.True(t, s == "" || r.Servers.Allows(s) && slices.Contains(r.Built, s), s)
		}
		for _, n := range m.NICs {
			used, why := p.Uses(n, r.NICs)
			require.NotEmpty(t, why)
			require.False(t, used && (!r.NICs.Allows(n.Name) || !n.Up), n.Name)
		}
		for _, n := range p.Listen {
			require.Equal(t, r.OneHost, n.Kind == Loopback)
		}
	})
}

func some[T any](t *rapid.T, all []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(T) bool { return rapid.Bool().Draw(t, "leave out") })
}

func TestMalformedFilters(t *testing.T) {
	for _, s := range []string{"^", ",", "shm,^tcp", "eth[", "^a,^"} {
		_, err := ParseFilter(s)
		require.Error(t, err, s)
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("mlx5_*, eth[0-3]", "eth2")
	f.Fuzz(func(t *testing.T, list, name string) {
		allow, err := ParseFilter(list)
		if err != nil || allow.Empty() || allow.exclude {
			return
		}
		require.NotEqual(t, allow.Allows(name), mustFilter(t, "^"+list).Allows(name))
	})
}
