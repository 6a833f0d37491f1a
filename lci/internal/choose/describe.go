package choose

import (
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Describe reads this host's description from the kernel. It loads no fabric
// library, and leaves out what it cannot read.
func Describe() Machine {
	root := sysfs{os.DirFS("/")}
	m := Machine{NICs: root.devices(), Nodes: root.nodes()}
	all, _ := net.Interfaces()
	for _, ifc := range all {
		n := root.describeInterface(ifc)
		if n.Up {
			n.Addrs = addresses(ifc)
		}
		m.NICs = append(m.NICs, n)
	}
	return m
}

func addresses(ifc net.Interface) (usable []netip.Addr) {
	all, _ := ifc.Addrs()
	for _, a := range all {
		if p, err := netip.ParsePrefix(a.String()); err == nil && !p.Addr().IsLinkLocalUnicast() {
			usable = append(usable, p.Addr())
		}
	}
	return usable
}

// sysfs is a file system with Linux's sys and proc at its root.
type sysfs struct{ fs.FS }

func (s sysfs) text(elem ...string) string {
	b, _ := fs.ReadFile(s.FS, path.Join(elem...))
	return strings.TrimSpace(string(b))
}

// number returns the number that a file starts with, or -1.
func (s sysfs) number(elem ...string) float64 {
	first, _, _ := strings.Cut(s.text(elem...), " ")
	n, err := strconv.ParseFloat(first, 64)
	if err != nil {
		return -1
	}
	return n
}

func (s sysfs) glob(elem ...string) []string {
	matches, _ := fs.Glob(s.FS, path.Join(elem...))
	return matches
}

// bridgeNames start the names that container and VM managers give to interfaces
// that lead only into this host.
var bridgeNames = []string{"docker", "br-", "virbr", "cni", "podman", "lxcbr", "lxdbr", "flannel", "cilium_", "kube-", "vmnet", "vboxnet"}

func (s sysfs) describeInterface(ifc net.Interface) NIC {
	const up = net.FlagUp | net.FlagRunning
	n := NIC{Name: ifc.Name, Kind: Virtual, Up: ifc.Flags&up == up, Node: -1}
	dir := path.Join("sys/class/net", ifc.Name)
	// A process that entered a network namespace may still see another's sysfs.
	ours := s.number(dir, "ifindex") == float64(ifc.Index) && s.text(dir, "address") == ifc.HardwareAddr.String()
	switch {
	case ifc.Flags&net.FlagLoopback != 0:
		n.Kind = Loopback
	case ours && s.physical(dir, 4):
		n.Kind = Physical
		n.Speed = max(0, int(s.number(dir, "speed")))
		n.Node = int(s.number(dir, "device/numa_node"))
	case ours && s.glob(dir, "bridge") != nil,
		slices.ContainsFunc(bridgeNames, func(p string) bool { return strings.HasPrefix(ifc.Name, p) }):
		n.Kind = Bridge
	}
	return n
}

// physical reports whether an interface is hardware, or at most depth layers
// above some.
func (s sysfs) physical(dir string, depth int) bool {
	return s.glob(dir, "device") != nil || depth > 0 && slices.ContainsFunc(s.glob(dir, "lower_*"), func(lower string) bool {
		return s.physical(path.Join("sys/class/net", strings.TrimPrefix(path.Base(lower), "lower_")), depth-1)
	})
}

// devices returns the RDMA devices.
func (s sysfs) devices() (nics []NIC) {
	for _, dir := range s.glob("sys/class/cxi/cxi*") {
		nics = append(nics, NIC{Name: path.Base(dir), Kind: Slingshot, Up: true, Node: int(s.number(dir, "device/numa_node"))})
	}
	for _, dir := range s.glob("sys/class/infiniband/*") {
		n := NIC{Name: path.Base(dir), Node: int(s.number(dir, "device/numa_node"))}
		layer := ""
		for _, port := range s.glob(dir, "ports/*") {
			layer = s.text(port, "link_layer")
			if n.Up = strings.HasSuffix(s.text(port, "state"), ": ACTIVE"); n.Up {
				n.Speed = max(0, int(1000*s.number(port, "rate")))
				break
			}
		}
		n.Kind = s.deviceKind(dir, layer)
		// A container sees the host's devices in sysfs, but may not have them.
		n.Up = n.Up && s.glob("dev/infiniband/uverbs*") != nil
		nics = append(nics, n)
	}
	return nics
}

// deviceKind goes by the driver, since a device can be renamed, and many that
// offer verbs are not made for them.
func (s sysfs) deviceKind(dir, linkLayer string) Kind {
	driver, _ := fs.ReadLink(s.FS, path.Join(dir, "device/driver"))
	nodeType := s.text(dir, "node_type")
	switch driver = path.Base(driver); {
	case driver == "efa":
		return EFA
	case driver == "hfi1":
		return OmniPath
	case strings.HasSuffix(nodeType, ": RNIC"):
		return IWARP
	case !strings.HasSuffix(nodeType, ": CA"):
		return OtherRDMA
	case s.glob(dir, "parent") != nil:
		return SoftRoCE
	case linkLayer == "InfiniBand":
		return InfiniBand
	case linkLayer == "Ethernet":
		return RoCE
	}
	return OtherRDMA
}

// nodes returns the NUMA nodes that have a CPU on which this process may run.
func (s sysfs) nodes() (nodes []int) {
	_, allowed, _ := strings.Cut(s.text("proc/self/status"), "Cpus_allowed_list:")
	allowed, _, _ = strings.Cut(allowed, "\n")
	for _, dir := range s.glob("sys/devices/system/node/node*") {
		node, err := strconv.Atoi(strings.TrimPrefix(path.Base(dir), "node"))
		if err == nil && overlap(cpuRanges(allowed), cpuRanges(s.text(dir, "cpulist"))) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// cpuRanges parses a list such as "0-3,8" into inclusive ranges.
func cpuRanges(list string) (ranges [][2]int) {
	for item := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		first, last, _ := strings.Cut(item, "-")
		if lo, err := strconv.Atoi(first); err == nil {
			hi, _ := strconv.Atoi(last)
			ranges = append(ranges, [2]int{lo, max(lo, hi)})
		}
	}
	return ranges
}

func overlap(as, bs [][2]int) bool {
	return slices.ContainsFunc(as, func(a [2]int) bool {
		return slices.ContainsFunc(bs, func(b [2]int) bool { return a[0] <= b[1] && b[0] <= a[1] })
	})
}
