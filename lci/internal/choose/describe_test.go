package choose

import (
	"io/fs"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// tree makes a file system from lines of "path content" or "path -> target".
func tree(lines string) sysfs {
	files := make(fstest.MapFS)
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		name, content, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[name] = &fstest.MapFile{Data: []byte(content + "\n")}
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			files[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return sysfs{files}
}

func TestDevices(t *testing.T) {
	device := func(name, driver, nodeType, layer, state string) string {
		return strings.NewReplacer("@", "sys/class/infiniband/"+name).Replace(`
			@/node_type ` + nodeType + `
			@/device/driver -> ../../bus/pci/drivers/` + driver + `
			@/device/numa_node 1
			@/ports/1/link_layer ` + layer + `
			@/ports/1/state ` + state + `
			@/ports/1/rate 2.5 Gb/sec (1X SDR)`)
	}
	files := device("a", "mlx5_core", "1: CA", "InfiniBand", "4: ACTIVE") +
		device("b", "mlx5_core", "1: CA", "Ethernet", "1: DOWN") +
		device("c", "efa", "7: unspecified", "Unknown", "4: ACTIVE") +
		device("d", "hfi1", "1: CA", "InfiniBand", "4: ACTIVE") +
		device("e", "cxgb4", "4: RNIC", "Ethernet", "4: ACTIVE") +
		device("f", "virtio_net", "1: CA", "Ethernet", "4: ACTIVE") +
		device("g", "enic", "6: usNIC UDP", "Ethernet", "4: ACTIVE") + `
		sys/class/infiniband/f/parent eth0
		sys/class/cxi/cxi0/device/numa_node 3`
	require.Equal(t, []NIC{
		{"cxi0", Slingshot, true, 0, 3, nil},
		{"a", InfiniBand, true, 2500, 1, nil},
		{"b", RoCE, false, 0, 1, nil},
		{"c", EFA, true, 2500, 1, nil},
		{"d", OmniPath, true, 2500, 1, nil},
		{"e", IWARP, true, 2500, 1, nil},
		{"f", SoftRoCE, true, 2500, 1, nil},
		{"g", OtherRDMA, true, 2500, 1, nil},
	}, tree(files+"\ndev/infiniband/uverbs0").devices())
	require.False(t, tree(files).devices()[1].Up, "a container without the device files")
}

func TestInterfaces(t *testing.T) {
	root := tree(`
		sys/class/net/eth0/ifindex 2
		sys/class/net/eth0/speed 25000
		sys/class/net/eth0/device/numa_node 1
		sys/class/net/bond0/ifindex 3
		sys/class/net/bond0/lower_eth0/ifindex 2
		sys/class/net/br0/ifindex 4
		sys/class/net/br0/bridge/stp_state 0
		sys/class/net/br0/lower_bond0/ifindex 3
		sys/class/net/pods/ifindex 5
		sys/class/net/pods/bridge/stp_state 0
		sys/class/net/pods/lower_veth1/ifindex 6
		sys/class/net/veth1/ifindex 6
		sys/class/net/veth1/speed 10000`)
	describe := func(name string, index int) NIC {
		return root.describeInterface(net.Interface{Name: name, Index: index, Flags: net.FlagUp | net.FlagRunning})
	}
	require.Equal(t, NIC{"eth0", Physical, true, 25000, 1, nil}, describe("eth0", 2))
	require.Equal(t, Physical, describe("bond0", 3).Kind)
	require.Equal(t, Physical, describe("br0", 4).Kind)
	require.Equal(t, Bridge, describe("pods", 5).Kind)
	require.Equal(t, Virtual, describe("veth1", 6).Kind)
	require.Equal(t, Bridge, describe("docker0", 7).Kind, "known by name, without sysfs")
	require.Equal(t, Virtual, describe("eth0", 8).Kind, "sysfs is another namespace's")
}

func TestNodes(t *testing.T) {
	for allowed, want := range map[string][]int{"5": {1}, "0-1,9": {0}, "3-4": {0, 1}, "": nil} {
		require.Equal(t, want, tree(`
			sys/devices/system/node/node0/cpulist 0-3,8-11
			sys/devices/system/node/node1/cpulist 4-7
			sys/devices/system/node/node2/cpulist
			proc/self/status Cpus_allowed_list:	`+allowed).nodes(), allowed)
	}
}

func TestDescribeFindsLoopback(t *testing.T) {
	require.True(t, slices.ContainsFunc(Describe().NICs, func(n NIC) bool {
		return n.Kind == Loopback && n.Up && n.Addrs[0].IsLoopback()
	}))
}
