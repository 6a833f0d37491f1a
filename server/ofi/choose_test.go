//go:build ofi && linux && cgo

package ofi

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

func TestChoose(t *testing.T) {
	tcp := func(fabric, nic, addr string) offer {
		return offer{provider: "tcp;ofi_rxm", fabric: fabric, nic: nic, addr: netip.MustParseAddr(addr)}
	}
	var (
		lo, lo6   = tcp("127/8", "lo", "127.0.0.1"), tcp("::1/128", "lo", "::1")
		eth0      = tcp("192.0.2/24", "eth0", "192.0.2.1")
		eth0Local = tcp("fe80::/64", "eth0", "fe80::1")
		eth1      = tcp("198.51.100/24", "eth1", "198.51.100.1")
		ip        = []offer{eth0Local, lo6, lo, eth0, eth1}
		cxi0      = offer{provider: "cxi", fabric: "cxi", nic: "cxi0"}
		cxi1      = offer{provider: "cxi", fabric: "cxi", nic: "cxi1"}
		cray      = append([]offer{cxi0, cxi0, cxi1, cxi1}, ip...)
		efa       = offer{provider: "efa", fabric: "efa", nic: "rdmap0s6-rdm"}
		opx       = offer{provider: "opx", nic: "ib1"}
		bothHFIs  = offer{provider: "psm2", nic: "hfi1_0;hfi1_1"}
		hfi1      = offer{provider: "psm2", nic: "hfi1_1"}
		xrc       = offer{provider: "verbs;ofi_rxm", nic: "mlx5_0-xrc"}
		dgram     = offer{provider: "verbs;ofi_rxd", nic: "mlx5_0-dgram"}
		shm       = offer{provider: "shm", nic: "shm"}
	)
	for _, c := range []struct {
		name   string
		offers []offer
		opts   server.Options
		deny   string
		want   offer
	}{
		{"one host stays on loopback", ip, server.Options{OneHost: true}, "", lo},
		{"whatever the NIC", ip, server.Options{OneHost: true, NIC: "mlx5_0"}, "", lo},
		{"many hosts need a routable address", ip, server.Options{}, "", eth0},
		{"ranks keep to one subnet", ip, server.Options{Rank: 1}, "", eth0},
		{"named NIC", ip, server.Options{NIC: "eth1"}, "", eth1},
		{"denied NIC", ip, server.Options{}, "eth0", eth1},
		{"first provider", cray, server.Options{OneHost: true}, "", cxi0},
		{"ranks take turns", cray, server.Options{Rank: 1}, "", cxi1},
		{"devices take turns", cray, server.Options{Rank: 1, Device: 1}, "", cxi0},
		{"the NIC picks the provider", cray, server.Options{NIC: "eth1"}, "", eth1},
		{"NICs have the kernel's names", []offer{eth0, efa}, server.Options{NIC: "rdmap0s6"}, "", efa},
		{"also on opx", []offer{eth0, opx}, server.Options{NIC: "hfi1_1"}, "", opx},
		{"a denied NIC under other names", []offer{xrc, dgram, eth0}, server.Options{}, "mlx5_0", eth0},
		{"a denied NIC among several", []offer{bothHFIs, hfi1}, server.Options{}, "hfi1_0", hfi1},
		{"denied loopback", []offer{lo, shm}, server.Options{OneHost: true}, "lo", shm},
		{"shm has no NIC", []offer{shm}, server.Options{NIC: "eth0"}, "shm", shm},
	} {
		c.opts.AllowNIC = func(name string) bool { return name != c.deny }
		got, err := choose(c.offers, c.opts)
		require.NoError(t, err, c.name)
		require.Equal(t, c.want, got, c.name)
	}

	_, err := choose([]offer{eth0, eth0Local, eth1}, server.Options{OneHost: true})
	require.ErrorContains(t, err, "(tcp on eth0, tcp on eth1)")
}

func TestSlingshotKey(t *testing.T) {
	key := func(service uint32, vni uint16) []byte {
		return append(binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint32(nil, service), vni), 0, 0)
	}
	t.Setenv("SLINGSHOT_DEVICES", "cxi2,cxi0")
	for _, c := range []struct {
		vnis, services, nic string
		vni                 int
		want                []byte
		err                 string
	}{
		{"", "", "cxi0", 0, nil, ""},
		{"300,301", "7,8", "cxi0", 0, key(8, 300), ""},
		{"300,301", "7,8", "cxi2", 1, key(7, 301), ""},
		{"", "", "cxi0", 1, nil, "SLINGSHOT_VNIS=\"\" has no entry 1"},
		{"300", "7,8", "cxi0", -1, nil, "has no entry -1"},
		{"65536", "7,8", "cxi0", 0, nil, "SLINGSHOT_VNIS: strconv"},
		{"300", "7", "cxi0", 0, nil, "SLINGSHOT_SVC_IDS=\"7\" has no entry 1"},
		{"300", "7,8", "cxi1", 0, nil, "does not list cxi1"},
	} {
		t.Setenv("SLINGSHOT_VNIS", c.vnis)
		t.Setenv("SLINGSHOT_SVC_IDS", c.services)
		got, err := slingshotKey(c.nic, c.vni)
		require.Equal(t, c.want, got, "%+v", c)
		if c.err == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.err)
		}
	}
	require.True(t, slingshotDenies(offer{provider: "cxi", nic: "cxi1"}))
	require.False(t, slingshotDenies(offer{provider: "cxi", nic: "cxi2"}))
	require.False(t, slingshotDenies(offer{provider: "tcp", nic: "eth0"}))
}

func FuzzHello(f *testing.F) {
	ours := hello{Provider: [48]byte{'t'}, PacketSize: 4096, MaxTransfer: 1 << 20, RMA: true}
	msg, err := binary.Append(nil, binary.LittleEndian, ours)
	require.NoError(f, err)
	f.Add(msg)
	f.Add(append(msg, "name"...))
	f.Fuzz(func(t *testing.T, msg []byte) {
		if peer, name, err := ours.accept(msg); err == nil {
			require.NotEmpty(t, name)
			require.Equal(t, ours.String(), peer.String())
			require.GreaterOrEqual(t, peer.MaxTransfer, ours.PacketSize)
		}
	})
}
