//go:build ibv && linux && cgo

package ibv

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/golci/golci/server"
)

func TestChoosePort(t *testing.T) {
	addr := netip.MustParseAddr
	edr, hdr := linkRate(2, 32), linkRate(2, 64)
	require.Equal(t, []int{200, 400}, []int{edr, hdr})
	infiniband := func(device string, number, rate int) port {
		return port{device: device, number: number, active: true, rate: rate,
			gids: []gid{{addr: addr("fe80::1")}, {index: 1, addr: addr("::")}}}
	}
	// The kernel lists each address twice: for RoCE v1, and then for v2.
	roce := func(device string, rate int, addrs ...string) port {
		p := port{device: device, number: 1, active: true, ethernet: true, rate: rate}
		for i, a := range addrs {
			nic := fmt.Sprint("eth", i)
			p.gids = append(p.gids, gid{2 * i, addr(a), false, nic}, gid{2*i + 1, addr(a), true, nic})
		}
		return p
	}
	const local, v6, v4, auto = "fe80::2", "2001:db8::1", "::ffff:198.51.100.1", "::ffff:169.254.0.1"
	a, b, down := infiniband("mlx5_0", 1, edr), infiniband("mlx5_1", 1, edr), infiniband("mlx4_0", 1, hdr)
	down.active = false
	v1Only := roce("mlx4_1", edr, v4)
	v1Only.gids = v1Only.gids[:1]

	for name, c := range map[string]struct {
		ports        []port
		nic, exclude string
		device       int
		want         string // port and GID index, or part of the error
	}{
		"InfiniBand":            {ports: []port{a}, want: "mlx5_0:1 0"},
		"second port":           {ports: []port{down, infiniband("mlx4_0", 2, edr)}, want: "mlx4_0:2 0"},
		"faster":                {ports: []port{a, infiniband("mlx5_2", 1, hdr)}, want: "mlx5_2:1 0"},
		"InfiniBand over RoCE":  {ports: []port{roce("mlx5_0", hdr, v4), b}, want: "mlx5_1:1 0"},
		"by name among equals":  {ports: []port{b, a}, want: "mlx5_0:1 0"},
		"devices take turns":    {ports: []port{b, a, roce("rxe0", edr, v4)}, device: 3, want: "mlx5_1:1 0"},
		"IPv4":                  {ports: []port{roce("rxe0", edr, local, v6, auto, v4)}, want: "rxe0:1 7"},
		"IPv6":                  {ports: []port{roce("rxe0", edr, local, auto, v6)}, want: "rxe0:1 5"},
		"link-local":            {ports: []port{roce("rxe0", edr, local)}, want: "rxe0:1 1"},
		"RoCE v1":               {ports: []port{v1Only}, want: "mlx4_1:1 0"},
		"the configured device": {ports: []port{roce("rxe0", edr, local), roce("rxe1", edr, v4)}, want: "rxe1:1 1"},
		"named device":          {ports: []port{a, roce("rxe0", edr, v4)}, nic: "rxe0", want: "rxe0:1 1"},
		"named interface":       {ports: []port{a, roce("rxe0", edr, v4, v6)}, nic: "eth1", want: "rxe0:1 3"},
		"excluded":              {ports: []port{a, b}, exclude: "mlx5_0", want: "mlx5_1:1 0"},

		"no device":    {want: "no InfiniBand or RoCE device"},
		"down":         {ports: []port{down}, want: "mlx4_0:1 is down"},
		"no address":   {ports: []port{roce("rxe0", edr)}, want: "rxe0:1 has no address"},
		"unknown name": {ports: []port{a}, nic: "ib7", want: "mlx5_0:1 is not on ib7"},
		"none allowed": {ports: []port{a}, exclude: "mlx5_0", want: "mlx5_0:1 is not allowed"},
	} {
		p, err := choosePort(c.ports, server.Options{NIC: c.nic, Device: c.device, AllowNIC: func(n string) bool { return n != c.exclude }})
		if err != nil {
			require.Regexp(t, c.want+"$", err.Error(), name)
		} else {
			require.Equal(t, c.want, fmt.Sprint(p, " ", p.gids[0].index), name)
		}
	}
}

var plainHello = hello{GID: [16]byte{0xfe, 0x80}, MTU: 4096, MaxMessage: 1 << 31, Reads: 16, RMA: true}

func TestAgree(t *testing.T) {
	roce := func(h *hello) { h.Ethernet, h.Routable = true, true }
	for name, c := range map[string]struct {
		both, theirs func(*hello)
		want         path
		err          string
	}{
		"alike":         {want: path{4096, 16, 1 << 30, false, true}},
		"smaller":       {theirs: func(h *hello) { h.MTU, h.Reads, h.MaxMessage = 1024, 4, 1<<20 }, want: path{1024, 4, 1 << 20, false, true}},
		"other subnet":  {theirs: func(h *hello) { h.GID[7] = 1 }, want: path{4096, 16, 1 << 30, true, true}},
		"needs GRH":     {theirs: func(h *hello) { h.NeedsGRH = true }, want: path{4096, 16, 1 << 30, true, true}},
		"RoCE":          {both: roce, want: path{4096, 16, 1 << 30, true, true}},
		"one lacks RMA": {theirs: func(h *hello) { h.RMA = false }, want: path{4096, 16, 1 << 30, false, false}},

		"other job":     {theirs: func(h *hello) { h.Job[0] = 1 }, err: "of this job"},
		"other network": {theirs: roce, err: "this side is on InfiniBand and the peer on RoCE v2"},
		"other version": {both: roce, theirs: func(h *hello) { h.Routable = false }, err: "RoCE v1"},
		"other family":  {both: roce, theirs: func(h *hello) { h.GID = netip.MustParseAddr("198.51.100.1").As16() }, err: "IPv4"},
		"odd MTU":       {theirs: func(h *hello) { h.MTU = 1500 }, err: "1500"},
	} {
		mine := plainHello
		if c.both != nil {
			c.both(&mine)
		}
		theirs := mine
		if c.theirs != nil {
			c.theirs(&theirs)
		}
		got, err := agree(&mine, &theirs)
		if c.err != "" {
			require.ErrorContains(t, err, c.err, name)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
}

// FuzzHello checks that both sides of a link come to the same path.
func FuzzHello(f *testing.F) {
	seed, err := binary.Append(nil, binary.LittleEndian, plainHello)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		theirs, err := parseHello(data)
		if err != nil {
			return
		}
		if here, err := agree(&plainHello, theirs); err == nil {
			there, err := agree(theirs, &plainHello)
			require.NoError(t, err)
			require.Equal(t, here, there)
		}
	})
}

func TestBudgetFitsAndStarvesNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		peers, limit := rapid.IntRange(1, 5000).Draw(t, "peers"), rapid.IntRange(0, 1<<16).Draw(t, "limit")
		b, err := newBudget(peers, limit)
		require.Equal(t, limit < minOwn*peers, err != nil)
		if err != nil {
			return
		}
		posted, fewest := 0, sendDepth
		for range peers {
			n := 0
			for ; b.allows(n, n+1); n++ {
				b.move(n, n+1)
			}
			posted, fewest = posted+n, min(fewest, n)
		}
		require.GreaterOrEqual(t, fewest, b.maxQuiet()+2)
		require.LessOrEqual(t, posted, b.total(peers))
		require.LessOrEqual(t, b.total(peers), limit)
	})
}
