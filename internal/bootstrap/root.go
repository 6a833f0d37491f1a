package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/golci/golci/internal/auth"
)

// Without a launcher, the ranks meet at a root: a server in rank 0's process,
// of which every rank is a member.

// rootVersion names the layout and the meaning of notes.
const rootVersion = 1

func probeRoot(o Options) (string, error) {
	err := checkPlace(o.Rank, o.Size)
	switch {
	case o.Root == "" && o.Rank == 0 && o.Size == 0:
		return "", unsetError("LCI_ROOT")
	case o.Root == "":
		err = errors.New("a rank or a size is given, but no root address (LCI_ROOT)")
	case err != nil:
		err = fmt.Errorf("a root address needs LCI_RANK and LCI_SIZE: %w", err)
	case o.Secret == "":
		err = errors.New("a root address needs a secret (LCI_SECRET) that all ranks share")
	case o.network() == "tcp":
		_, port, _ := net.SplitHostPort(o.Root)
		if n, bad := strconv.ParseUint(port, 10, 16); bad != nil || n == 0 {
			err = fmt.Errorf("the root address (LCI_ROOT) is %q, but must be host:port or an absolute path", o.Root)
		}
	}
	if err != nil {
		return "", &settingError{err}
	}
	return fmt.Sprintf("rank %d of %d meets the others at %s", o.Rank, o.Size, o.Root), nil
}

func (o Options) network() string {
	if filepath.IsAbs(o.Root) {
		return "unix"
	}
	return "tcp"
}

func (o Options) protocol() auth.Protocol {
	return auth.Protocol{Name: "root", Version: rootVersion, Secret: []byte(o.Secret)}
}

// joinRoot returns when all ranks have arrived.
func joinRoot(ctx context.Context, o Options) (Job, error) {
	connect := dialRoot
	if o.Rank == 0 {
		connect = startRoot
	}
	m, err := connect(ctx, o)
	if err == nil {
		if err = m.enter(ctx, o); err == nil {
			return newJob(nameRoot, o.Rank, o.Size, m), nil
		}
		m.leave(err.Error())
	}
	return nil, fmt.Errorf("joining the job at %s: %w", o.Root, err)
}

func startRoot(ctx context.Context, o Options) (*member, error) {
	var config net.ListenConfig
	address, anywhere := listenAddress(o)
	l, err := config.Listen(ctx, o.network(), address)
	if errors.Is(err, syscall.EADDRNOTAVAIL) { // an address that is translated to ours
		l, err = config.Listen(ctx, o.network(), anywhere)
	}
	if err != nil {
		return nil, err
	}
	r := newRoot(o, l)
	near, far := net.Pipe()
	r.work.Go(func() { r.serve(far, auth.Key{}) })
	return newMember(newChannel(near, auth.Key{}, rankSide), r), nil
}

// listenAddress returns where the root listens, and its port on all interfaces.
// A name means all of them: on its own host it often stands for loopback.
func listenAddress(o Options) (address, anywhere string) {
	host, port, _ := net.SplitHostPort(o.Root)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || o.network() == "unix" {
		return o.Root, ":" + port
	}
	return ":" + port, ":" + port
}

// dialRoot keeps trying, since rank 0 and even its name may come up last.
func dialRoot(ctx context.Context, o Options) (*member, error) {
	dialer := net.Dialer{Timeout: patience}
	var last error
	for pause := time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		conn, key, err := o.protocol().Dial(ctx, func(ctx context.Context) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, o.network(), o.Root)
			if err == nil && o.network() == "tcp" && conn.LocalAddr().String() == conn.RemoteAddr().String() {
				conn.Close() // TCP joined the socket to itself
				return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
			}
			return conn, err
		})
		if err == nil {
			return newMember(newChannel(conn, key, rankSide), nil), nil
		}
		if ctx.Err() == nil {
			if !errors.Is(err, auth.ErrCut) && !errors.As(err, new(*net.OpError)) {
				return nil, fmt.Errorf("%w: check LCI_ROOT and LCI_SECRET", err)
			}
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if last != nil {
				return nil, fmt.Errorf("rank 0 did not arrive (%w): %w", last, context.Cause(ctx))
			}
			return nil, fmt.Errorf("rank 0 did not answer: %w", context.Cause(ctx))
		}
	}
}
