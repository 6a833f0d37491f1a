package lci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/internal/bytesize"
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/lci/internal/mesh"
	"github.com/golci/golci/lci/internal/settings"
	"github.com/golci/golci/server"
)

// A Config holds the settings of a [Runtime]. A field that is zero takes its
// value from the environment variable named with it, and failing that its
// default, so the zero Config works.
type Config struct {
	// Servers limits the back ends: "shm,tcp" allows only those, and "^tcp" all
	// others. LCI_SERVERS.
	Servers string
	// NICs limits interfaces and RDMA devices in the same way, with shell
	// patterns: "mlx5_*" or "^docker*,eth0". LCI_NICS.
	NICs string
	// NoRMA carries one-sided operations and large messages without remote
	// memory access. LCI_RMA=off.
	NoRMA bool
	// VNI is the place in SLINGSHOT_VNIS of the Slingshot network to use. Ranks
	// of different job steps usually share only the second, 1. LCI_VNI.
	VNI int
	// Drivers are the program's own back ends, best first. They rank above all
	// of the library's but shared memory. Their names are in lower case.
	Drivers []server.Driver

	// Budget is the bytes that each device may hold in unmatched payloads and
	// undrained active messages: 64 MiB by default, and at least 64 KiB.
	// LCI_BUDGET.
	Budget int
	// MaxPutMD is the largest PutMD that this rank accepts: by default half of
	// the host's memory. LCI_MAX_PUTMD.
	MaxPutMD int64
	// Allocator makes the buffers of arriving PutMDs; nil means Go memory. It
	// must not block or call the device. Its error goes to the sender.
	Allocator func(rank int, tag uint64, size int) ([]byte, error)
	// ManualProgress starts the runtime without background progress.
	// LCI_PROGRESS=manual.
	ManualProgress bool

	// OpenTimeout is how long opening waits for the other ranks: 5 minutes by
	// default. LCI_OPEN_TIMEOUT.
	OpenTimeout time.Duration
	// PeerTimeout is the time within which a host that is cut off counts as
	// dead: 30 seconds by default, and from 4 seconds to 24 hours. A process
	// that is only slow or paused never does. LCI_PEER_TIMEOUT.
	PeerTimeout time.Duration
	// CloseTimeout is how long closing keeps delivering: 30 seconds by default.
	// LCI_CLOSE_TIMEOUT.
	CloseTimeout time.Duration

	// Root makes the job meet, without a launcher, where its rank 0 listens:
	// "host:port", or the absolute path of a Unix socket. It needs Rank, Size
	// and Secret. LCI_ROOT.
	Root string
	// Rank and Size are this process's place in a job with a Root. They come
	// from LCI_RANK and LCI_SIZE only if Size is zero.
	Rank, Size int
	// Secret admits a process to the job. It should be long and random. Under a
	// launcher it is optional, and adds to a secret that the launcher carries.
	// LCI_SECRET.
	Secret string

	// Logger gets the library's log. By default nothing is logged, except for a
	// line on standard error about a setting or hardware that goes unused.
	// LCI_LOG=debug, info, warn or error logs there, and off silences all.
	Logger *slog.Logger
	// DumpSignal, if not nil, makes the runtime write its pending operations to
	// standard error. LCI_DUMP_SIGNAL=USR1.
	DumpSignal os.Signal

	// Network, if not nil, replaces the launcher and the choice of servers, as
	// a simulated one does. The runtime closes it.
	Network server.Network

	// These are set by resolve.
	servers, nics choose.Filter
	notices       []string
	noticeLog     *slog.Logger
}

const minBudget = 64 << 10

// resolve returns c with every setting filled in and checked.
func (c Config) resolve() (Config, error) { return c.resolveIn(os.Environ()) }

func (c Config) resolveIn(environ []string) (Config, error) {
	err := c.fill(settings.NewEnv(environ))
	c.Budget = cmp.Or(c.Budget, 64<<20)
	c.MaxPutMD = cmp.Or(c.MaxPutMD, settings.PhysicalMemory()/2, 1<<30)
	c.OpenTimeout = cmp.Or(c.OpenTimeout, 5*time.Minute)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, 30*time.Second)
	c.CloseTimeout = cmp.Or(c.CloseTimeout, 30*time.Second)
	c.noticeLog = cmp.Or(c.Logger, stderrLogger(slog.LevelWarn))
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if err := errors.Join(err, c.check()); err != nil {
		return Config{}, fmt.Errorf("lci: settings: %w", err)
	}
	return c, nil
}

// check returns all that is wrong with c, and parses its lists.
func (c *Config) check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	var err error
	c.servers, err = choose.ParseFilter(c.Servers)
	require(err == nil, "Servers (LCI_SERVERS) is %q: %w", c.Servers, err)
	c.nics, err = choose.ParseFilter(c.NICs)
	require(err == nil, "NICs (LCI_NICS) is %q: %w", c.NICs, err)
	require(c.Budget >= minBudget, "Budget (LCI_BUDGET) is %s, but must be at least %s", bytesize.Format(int64(c.Budget)), bytesize.Format(minBudget))
	require(c.VNI >= 0, "VNI is negative")
	require(c.MaxPutMD > 0, "MaxPutMD is negative")
	require(c.OpenTimeout > 0, "OpenTimeout is negative")
	require(c.CloseTimeout > 0, "CloseTimeout is negative")
	require(c.PeerTimeout >= mesh.MinPeerTimeout && c.PeerTimeout <= mesh.MaxPeerTimeout,
		"PeerTimeout (LCI_PEER_TIMEOUT) is %v, but must be from %v to %v", c.PeerTimeout, mesh.MinPeerTimeout, mesh.MaxPeerTimeout)
	names := slices.Clone(choose.Known)
	for _, d := range c.Drivers {
		require(d.Open != nil, "driver %q has no Open", d.Name)
		require(d.Name != "" && strings.Trim(d.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == "",
			"driver name %q is not of lower-case letters, digits, - and _", d.Name)
		require(!slices.Contains(names, d.Name), "driver name %q is taken", d.Name)
		names = append(names, d.Name)
	}
	if err := c.servers.Check(names); err != nil {
		errs = append(errs, fmt.Errorf("Servers (LCI_SERVERS): %w", err)) //nolint:staticcheck // it names the field
	}
	return errors.Join(errs...)
}

// launcherTurn is held while a runtime opens through the process's launcher,
// whose one barrier cannot serve two at once.
var launcherTurn = make(chan struct{}, 1)

// join returns the network of a resolved Config.
func (c Config) join(ctx context.Context) (server.Network, error) {
	if c.Network != nil {
		return c.Network, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.OpenTimeout,
		fmt.Errorf("%w after %v (LCI_OPEN_TIMEOUT)", context.DeadlineExceeded, c.OpenTimeout))
	defer cancel()
	network, err := c.joinMesh(ctx)
	if err != nil {
		return nil, fmt.Errorf("lci: open: %w", err)
	}
	return network, nil
}

func (c Config) joinMesh(ctx context.Context) (*mesh.Network, error) {
	if c.Root == "" {
		select {
		case launcherTurn <- struct{}{}:
			defer func() { <-launcherTurn }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	job, err := bootstrap.Join(ctx, c.bootstrapOptions())
	if err != nil {
		return nil, err
	}
	if job.Rank() == 0 {
		for _, text := range c.notices {
			c.notice(text)
		}
	}
	return mesh.Open(ctx, job, c.meshOptions())
}

func (c Config) bootstrapOptions() bootstrap.Options {
	return bootstrap.Options{Rank: c.Rank, Size: c.Size, Root: c.Root, Secret: c.Secret}
}

func (c Config) meshOptions() mesh.Options {
	return mesh.Options{
		Servers: c.servers, NICs: c.nics, Drivers: c.Drivers, NoRMA: c.NoRMA, VNI: c.VNI,
		Secret: c.Secret, PeerTimeout: c.PeerTimeout, Logger: c.Logger, Notice: c.notice,
	}
}

// noticed holds the notices that this process has given.
var noticed sync.Map

func (c Config) notice(text string) {
	if _, given := noticed.LoadOrStore(text, nil); !given {
		c.noticeLog.Warn("lci: " + text)
	}
}
