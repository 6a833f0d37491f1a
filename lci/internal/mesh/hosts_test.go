//go:build integration && linux

package mesh_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/lci"
)

// These tests need root, nsenter, ip, ss and nft.

// A host is a network namespace, which lasts as long as the process that holds it.
type host struct {
	t   *testing.T
	pid string
}

func newHost(t *testing.T) host {
	holder := exectest.Command(t, "sleep", "infinity")
	holder.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	require.NoError(t, holder.Start())
	h := host{t, strconv.Itoa(holder.Process.Pid)}
	h.sh("ip link set lo up")
	return h
}

func (h host) prefix() []string { return []string{"nsenter", "--net", "--target", h.pid} }

func (h host) sh(format string, args ...any) string {
	h.t.Helper()
	return exectest.Command(h.t, append(h.prefix(), "sh", "-ec", fmt.Sprintf(format, args...))...).Must()
}

func (h host) await(command, want string) {
	h.t.Helper()
	for end := time.Now().Add(time.Minute); !strings.Contains(h.sh("%s", command), want); time.Sleep(10 * time.Millisecond) {
		require.True(h.t, time.Now().Before(end), "%s never showed %s", command, want)
	}
}

// drop silently discards the packets that match, both ways.
func (h host) drop(match string) {
	h.sh(`nft 'add table inet t
		add chain inet t in { type filter hook input priority 0; }
		add chain inet t out { type filter hook output priority 0; }
		add rule inet t in %[1]s drop
		add rule inet t out %[1]s drop'`, match)
}

const everything = "meta l4proto tcp"

// Addresses of a cable's ends, with a place for the host's number.
const (
	v4      = "192.0.2.%d/24"
	otherV4 = "198.51.100.%d/24"
	v6      = "2001:db8::%d/64 nodad"
)

// twoHosts returns hosts that are joined by one cable, eth0, eth1 and so on, for
// each list of addresses.
func twoHosts(t *testing.T, cables ...[]string) []host {
	hosts := []host{newHost(t), newHost(t)}
	for i, addrs := range cables {
		hosts[0].sh("ip link add eth%d type veth peer eth%[1]d netns %s", i, hosts[1].pid)
		for n, h := range hosts {
			for _, a := range addrs {
				h.sh("ip addr add %s dev eth%d", fmt.Sprintf(a, n+1), i)
			}
			h.sh("ip link set eth%d up", i)
		}
		for _, h := range hosts {
			h.await(fmt.Sprint("ip link show eth", i), "state UP")
		}
	}
	return hosts
}

// place returns the command prefixes that put each rank on a host.
func place(hosts []host, where ...int) (prefixes [][]string) {
	for _, h := range where {
		prefixes = append(prefixes, hosts[h].prefix())
	}
	return prefixes
}

func talkAll(t *testing.T, ranks []*puppet) {
	for a := range ranks {
		for b := range a {
			talk(t, ranks, b, a)
		}
	}
}

func TestSharedMemoryInsideAndTCPBetween(t *testing.T) {
	for name, c := range map[string]struct {
		addr  string
		where []int
	}{
		"cyclic":               {v4, []int{0, 1, 0, 1}},
		"cyclic over IPv6":     {v6, []int{0, 1, 0, 1}},
		"one rank is far away": {v4, []int{0, 0, 0, 0, 1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			hosts := twoHosts(t, []string{c.addr})
			for _, h := range hosts {
				h.sh("ip link add docker0 up type veth peer guest; ip link set guest up; ip addr add 172.17.0.1/16 dev docker0")
				h.await("ip link show docker0", "state UP")
			}
			ranks := start(t, place(hosts, c.where...))
			talkAll(t, ranks)
			for a, p := range ranks {
				for b := range ranks {
					if a != b {
						require.Equal(t, map[bool]string{true: "shm", false: "tcp"}[c.where[a] == c.where[b]], p.ask("server", b))
					}
				}
			}
			require.NotRegexp(t, `172\.17|127\.0|0\.0\.0\.0:\d|\*:\d|\[::\]:\d`, hosts[0].sh("ss -Htan"))
		})
	}
}

func TestOneHostHasNoTCPSocket(t *testing.T) {
	hosts := twoHosts(t, []string{v4})
	talkAll(t, start(t, place(hosts, 0, 0, 0)))
	require.Empty(t, hosts[0].sh("ss -Htan"))
}

func TestRanksAreSpreadOverAllowedInterfaces(t *testing.T) {
	for nics, want := range map[string][]bool{"": {true, true}, "^eth0": {false, true}, "eth0": {true, false}} {
		hosts := twoHosts(t, []string{v4}, []string{otherV4})
		talkAll(t, start(t, place(hosts, 0, 1, 0, 1), "LCI_NICS="+nics))
		// Rank 0 has dialled both ranks of the other host.
		established, all := hosts[1].sh("ss -Htn state established"), hosts[1].sh("ss -Htan")
		for i, subnet := range []string{"192.0.2.", "198.51.100."} {
			require.Equal(t, want[i], strings.Contains(established, subnet), "%q: %s", nics, established)
			require.Equal(t, want[i], strings.Contains(all, subnet), "%q: %s", nics, all)
		}
	}
}

func TestARouteThroughAnExcludedInterfaceIsAnError(t *testing.T) {
	hosts := twoHosts(t, []string{v4}, []string{otherV4})
	hosts[0].sh("ip route add 198.51.100.2 via 192.0.2.2")
	ranks := start(t, place(hosts, 0, 1), "LCI_NICS=eth1")
	require.Regexp(t, "rank 1.*leaves from 192.0.2.1.*LCI_NICS", ranks[0].ask("recv", 1, 1))
}

func TestSharedMemoryAloneFailsOnEveryRank(t *testing.T) {
	for _, p := range launch(t, place(twoHosts(t, []string{v4}), 0, 0, 0, 1), "LCI_SERVERS=shm") {
		require.Contains(t, p.answer(), "no server can reach every rank")
	}
}

func TestASecondAddressIsTried(t *testing.T) {
	hosts := twoHosts(t, []string{v4, v6})
	ranks := start(t, place(hosts, 0, 1))
	hosts[1].drop("meta nfproto ipv4")
	talk(t, ranks, 0, 1)
}

// flood is more messages than the sockets and the protocol take for a paused rank.
const flood = 5000

// fillWindow leaves rank 0 waiting for room at rank 1, which is paused.
func fillWindow(t *testing.T, hosts []host, ranks []*puppet) {
	for _, h := range hosts {
		h.sh("echo 4096 8192 8192 > /proc/sys/net/ipv4/tcp_rmem")
	}
	ranks[0].tell("send", 1, 1) // rank 0 dials, with the time-out that only dialling may have
	require.Equal(t, "ok", ranks[1].ask("recv", lci.AnyRank, 1))
	require.Equal(t, "ok", ranks[0].answer())
	ranks[1].pause()
	ranks[0].tell("send", 1, flood)
	hosts[0].await("ss -Htno", "persist")
}

// TestSilence runs its cases side by side, since they mostly wait.
func TestSilence(t *testing.T) {
	// Each of these leaves rank 0 in an operation, and returns what to do after
	// rank 1's host is cut off.
	cutOff := map[string]func(t *testing.T, hosts []host, ranks []*puppet) (next []any){
		"an address that never answers": func(*testing.T, []host, []*puppet) []any { return []any{"recv", 1, 1} },
		"cut off in the handshake": func(_ *testing.T, hosts []host, ranks []*puppet) []any {
			ranks[1].pause()
			ranks[0].tell("recv", 1, 1)
			hosts[0].await("ss -Htn", "ESTAB")
			return nil
		},
		"cut off while idle": func(t *testing.T, _ []host, ranks []*puppet) []any {
			talk(t, ranks, 0, 1)
			return []any{"recv", 1, 1}
		},
		"cut off with data in flight": func(t *testing.T, _ []host, ranks []*puppet) []any {
			talk(t, ranks, 0, 1)
			return []any{"send", 1, flood}
		},
		"cut off behind a full window": func(t *testing.T, hosts []host, ranks []*puppet) []any {
			fillWindow(t, hosts, ranks)
			return nil
		},
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	run := func(name string, test func(*testing.T, []host, []*puppet)) {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				hosts := twoHosts(t, []string{v4})
				test(t, hosts, start(t, place(hosts, 0, 1)))
			})
		})
	}
	for name, prepare := range cutOff {
		run(name, func(t *testing.T, hosts []host, ranks []*puppet) {
			next := prepare(t, hosts, ranks)
			hosts[1].drop(everything)
			since := time.Now()
			if next != nil {
				ranks[0].tell(next...)
			}
			require.Regexp(t, "rank 1.*(does not answer|timed out)", ranks[0].answer())
			t.Log("noticed after", time.Since(since))
			// The kernel's own limits are minutes; the rest is for a loaded machine.
			require.Less(t, time.Since(since), 3*peerTimeout)
		})
	}
	run("paused behind a full window", func(t *testing.T, hosts []host, ranks []*puppet) {
		fillWindow(t, hosts, ranks)
		ranks[0].waits(2 * peerTimeout)
		require.Contains(t, hosts[0].sh("ss -Htno"), "persist")
		ranks[1].resume()
		require.Equal(t, "ok", ranks[1].ask("recv", 0, flood))
		require.Equal(t, "ok", ranks[0].answer())
	})
}
