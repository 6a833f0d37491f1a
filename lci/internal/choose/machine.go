package choose

import "net/netip"

// A Machine describes a host as one process sees it.
type Machine struct {
	NICs []NIC
	// Nodes are the NUMA nodes that the process may run on; nil if unknown.
	Nodes []int
}

// A NIC is a network interface or an RDMA device.
type NIC struct {
	Name string
	Kind Kind
	Up   bool
	// Speed is in Mbit/s, or 0 if unknown.
	Speed int
	// Node is the NUMA node, or -1 if unknown.
	Node int
	// Addrs are an interface's addresses, without link-local ones.
	Addrs []netip.Addr
}

// A Kind is a sort of [NIC].
type Kind string

// Kinds of interface.
const (
	Physical Kind = "physical interface" // or a bond, VLAN or bridge on top of one
	Virtual  Kind = "virtual interface"  // such as a container's own, or a tunnel
	Bridge   Kind = "container bridge"   // often has the same address on every host
	Loopback Kind = "loopback"
)

// Kinds of RDMA device.
const (
	Slingshot  Kind = "Slingshot"
	EFA        Kind = "EFA"
	OmniPath   Kind = "Omni-Path"
	InfiniBand Kind = "InfiniBand"
	RoCE       Kind = "RoCE"
	SoftRoCE   Kind = "software RoCE"
	IWARP      Kind = "iWARP"
	OtherRDMA  Kind = "other RDMA device"
)

// interfaceKinds are the kinds that carry IP, best first.
var interfaceKinds = []Kind{Physical, Virtual, Bridge, Loopback}
