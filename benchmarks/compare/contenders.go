//go:build linux

package main

import "strings"

// The programs that contenders run.
const (
	lcibench    = "lcibench"
	lcibenchOFI = "lcibench-ofi"
	openMPI     = "openmpi"
	mpich       = "mpich"
)

// A contender is a program with its settings.
type contender struct {
	// label is its name in plots.
	label   string
	program string
	// env and args are words: its variables, and the flags of lcibench or of
	// the MPI's launcher.
	env, args string
	// server is what lcibench must say carried the data.
	server string
}

const (
	ucxArgs = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca osc ucx"
	ofiEnv  = "FI_PROVIDER=tcp FI_TCP_IFACE=lo"
)

var contenders = map[string]contender{
	"lci-shm": {label: "golci", program: lcibench, server: "shm"},
	"lci-tcp": {label: "golci", program: lcibench, env: "LCI_SERVERS=tcp", server: "tcp"},
	"lci-ofi": {label: "golci", program: lcibenchOFI, env: "LCI_SERVERS=ofi " + ofiEnv, server: "ofi"},

	"ucx-shm":     {label: "UCX", program: openMPI, env: "UCX_TLS=sm,self", args: ucxArgs},
	"ucx-tcp":     {label: "UCX", program: openMPI, env: "UCX_TLS=tcp,self UCX_NET_DEVICES=lo", args: ucxArgs},
	"openmpi-shm": {label: "Open MPI", program: openMPI, args: "--mca pml ob1 --mca btl self,sm"},
	"openmpi-tcp": {label: "Open MPI", program: openMPI, args: "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"},
	"mpich-shm":   {label: "MPICH", program: mpich, env: "UCX_TLS=sm,self"},
	"mpich-ofi":   {label: "MPICH on libfabric", program: mpich, env: "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi " + ofiEnv},

	"conn-bound":   {label: "net.Conn, bound", program: lcibench, args: "-conn=tcp", server: "net.Conn"},
	"conn-unbound": {label: "net.Conn", program: lcibench, args: "-conn=tcp -unbound", server: "net.Conn"},
}

// isOurs reports whether the named contender is this library.
func isOurs(name string) bool { return strings.HasPrefix(name, "lci-") }

// A section is the rows that hold one of our servers against the same peers.
type section struct {
	name, title string
	ours        string
	peers       []string
}

var (
	shm  = &section{"shm", "shared memory", "lci-shm", []string{"ucx-shm", "openmpi-shm", "mpich-shm"}}
	tcp  = &section{"tcp", "TCP on loopback", "lci-tcp", []string{"ucx-tcp", "openmpi-tcp", "mpich-ofi"}}
	ofi  = &section{"ofi", "libfabric's tcp provider", "lci-ofi", []string{"mpich-ofi"}}
	conn = &section{"conn", "TCP against net.Conn", "lci-tcp", []string{"conn-bound", "conn-unbound"}}
)
