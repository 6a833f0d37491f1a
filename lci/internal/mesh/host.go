package mesh

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"syscall"
	"time"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/server"
)

// abstractSockets says that Unix sockets can have names outside the file system.
// Such a name is seen by exactly the processes of one kernel and one network
// namespace, which can pass memory to each other over it, and goes with its owner.
const abstractSockets = runtime.GOOS == "linux"

func abstract(network, name string) *net.UnixAddr {
	return &net.UnixAddr{Net: network, Name: "@golci/" + name}
}

// name returns a socket name for a label, which no outsider can guess.
func (n *Network) name(label ...any) string {
	return hex.EncodeToString(n.derive("name " + fmt.Sprintln(label...))[:16])
}

// names holds abstract names, as signs to the other processes of the host.
type names []*net.UnixConn

// claim takes a name, and reports false if another process has it.
func (s *names) claim(name string) (bool, error) {
	c, err := net.ListenUnixgram("unixgram", abstract("unixgram", name))
	if errors.Is(err, syscall.EADDRINUSE) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	*s = append(*s, c)
	return true, nil
}

func (s *names) release() {
	for _, c := range *s {
		c.Close()
	}
}

// claimed reports whether a process on this host has the name.
func claimed(name string) (bool, error) {
	c, err := net.DialUnix("unixgram", nil, abstract("unixgram", name))
	if errors.Is(err, syscall.ECONNREFUSED) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, c.Close()
}

// near reports whether the rank with this card is on this host. Its beacon is a
// name that it has claimed or, where there are none, its host's identity.
func (n *Network) near(c card) (bool, error) {
	if abstractSockets {
		return claimed(c.Beacon)
	}
	return c.Beacon == n.host, nil
}

// oneHost finds out whether all ranks are on this host, with one fence.
//
// A rank away from rank 0 knows that they are not. If there is such a rank, then
// some rank on rank 0's host is followed by one, and leaves a sign for the rest.
func (n *Network) oneHost(ctx context.Context, neighbours map[int]card, signs *names) (bool, error) {
	one := true
	look := func(c card) error {
		near, err := n.near(c)
		one = one && near
		return err
	}
	for _, c := range neighbours {
		if err := look(c); err != nil {
			return false, err
		}
	}
	sign := n.name("several hosts")
	if abstractSockets && !one {
		if _, err := signs.claim(sign); err != nil {
			return false, err
		}
	}
	if err := n.job.Fence(ctx); err != nil || !one {
		return false, err
	}
	if abstractSockets {
		several, err := claimed(sign)
		return !several, err
	}
	for rank := 0; one && rank < n.Size(); rank++ {
		c, err := n.card(ctx, rank)
		if err == nil {
			err = look(c)
		}
		if err != nil {
			return false, err
		}
	}
	return one, nil
}

// nameHost names this host, in a job of several, after the first of its ranks to
// get here. That rank tells the others until stop is called. Nothing that a
// kernel says of itself would do: clones of a virtual machine say the same.
func (n *Network) nameHost(ctx context.Context) (stop func(), err error) {
	if !abstractSockets {
		return func() {}, nil
	}
	addr := abstract("unix", n.name("host"))
	l, err := net.ListenUnix(addr.Net, addr)
	if err == nil {
		n.host = hostOf(n.Rank())
		n.wg.Go(func() {
			defer l.Close()
			for sock, err := l.Accept(); err == nil; sock, err = l.Accept() {
				_, _ = io.WriteString(sock, n.host) // the reader checks
				sock.Close()
			}
		})
		return func() { l.Close() }, nil
	}
	if !errors.Is(err, syscall.EADDRINUSE) {
		return nil, err
	}
	sock, err := dialUnix(ctx, addr)
	if errors.Is(err, syscall.ECONNREFUSED) { // it is bound but not yet listened on, or has gone
		time.Sleep(time.Millisecond)
		return n.nameHost(ctx)
	}
	if err != nil {
		return nil, err
	}
	defer sock.Close()
	err = auth.Guard(ctx, sock, func() error {
		name, err := io.ReadAll(io.LimitReader(sock, 64))
		if n.host = string(name); n.host == "" {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		return err
	})
	if errors.Is(n.blame(err), server.ErrHangUp) { // it has died, and the next fence says who it was
		return n.nameHost(ctx)
	}
	return func() {}, err
}

func hostOf(rank int) string { return fmt.Sprint("host of rank ", rank) }

// claimSlot numbers the ranks of this host that have the same NICs to choose
// from, whatever their ranks are. Without a number a rank still works.
func (n *Network) claimSlot() {
	if !abstractSockets || len(n.plan.NICs) < 2 {
		return
	}
	var held names
	for ; ; n.slot++ {
		won, err := held.claim(n.name("slot", n.slot, n.plan.NICs))
		if won {
			n.held = append(n.held, held[0])
		}
		if won || err != nil {
			return
		}
	}
}

// nic returns the NIC for a device, or "" to leave it to the server.
func (n *Network) nic(device int) string {
	if len(n.plan.NICs) == 0 {
		return ""
	}
	return n.plan.NICs[(n.slot+device)%len(n.plan.NICs)]
}
