package mesh

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/golci/golci/lci/internal/choose"
)

// maxListeners bounds a rank's TCP addresses, and so the time to try them all.
const maxListeners = 4

type listeners []*net.TCPListener

func (ls listeners) close() {
	for _, l := range ls {
		l.Close()
	}
}

func (ls listeners) addrs() (addrs []netip.AddrPort) {
	for _, l := range ls {
		addrs = append(addrs, addrPort(l.Addr()))
	}
	return addrs
}

func addrPort(a net.Addr) netip.AddrPort {
	ap := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

// listenTCP listens on one IPv4 and one IPv6 address of each of the plan's
// interfaces, this rank's own first. It never listens on all addresses.
func (n *Network) listenTCP() (ls listeners, err error) {
	nics := slices.Clone(n.plan.Listen)
	if i := slices.IndexFunc(nics, func(c choose.NIC) bool { return c.Name == n.nic(0) }); i > 0 {
		nics[0], nics[i] = nics[i], nics[0]
	}
	n.sources = nil
	var errs []error
	for _, nic := range nics {
		n.sources = append(n.sources, nic.Addrs...)
		for _, v4 := range []bool{true, false} {
			for _, a := range nic.Addrs {
				if a.Is4() != v4 || len(ls) == maxListeners || len(ls) == 1 && nic.Kind == choose.Loopback {
					continue
				}
				l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a, 0)))
				if err == nil {
					ls = append(ls, l)
					break
				}
				errs = append(errs, fmt.Errorf("%s: %w", nic.Name, err))
			}
		}
	}
	if ls == nil {
		return nil, errors.Join(errs...)
	}
	return ls, nil
}

// listenUnix listens under a name that members can work out, so that a peer on
// this host is dialled without the launcher.
func (n *Network) listenUnix() error {
	if !abstractSockets {
		return nil
	}
	l, err := net.ListenUnix("unix", n.unixAddr(n.Rank()))
	if err != nil {
		return err
	}
	n.held = append(n.held, l)
	n.serve(l)
	return nil
}

func (n *Network) unixAddr(rank int) *net.UnixAddr { return abstract("unix", n.name("rank", rank)) }
