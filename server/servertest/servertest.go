// Package servertest checks a back end against the contract of package server.
// It opens the servers of several ranks in one process, links them, and tries
// everything that their [server.Caps] claim.
package servertest

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/golci/golci/server"
)

// Config describes the back end under test.
type Config struct {
	Driver server.Driver
	// TCP links the servers over loopback TCP in place of Unix sockets.
	TCP bool
	// Adjust, if set, edits each rank's options before Driver.Open.
	Adjust func(*server.Options)
	// Networks, if set, takes the place of Driver, for servers that only a
	// [server.Network] can link. It returns a new job's networks, by rank.
	Networks func(size int) []server.Network
	// Alloc, if set, makes the buffers of transfers in place of Go's heap.
	// A [server.Mapper] must then be able to map them.
	Alloc func(n int) (buf []byte, free func())
	// SharedFate says that the server can stop the transfers of a live peer
	// that does not poll only by taking all its connections down.
	SharedFate bool
	// Slow divides the amount of work, for emulated machines. Zero means 1.
	Slow int
	// Timeout bounds each wait. Zero means 20 seconds times Slow.
	Timeout time.Duration
}

// Run runs each check as a subtest of t, and skips those that do not apply. No
// other test may run beside it, since it counts allocations and descriptors.
func Run(t *testing.T, cfg Config) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.run(cfg); errors.Is(err, errNotOffered) {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type check struct {
	name string
	body func(*job)
}

var checks = []check{
	{"Caps", checkCaps},
	{"NoRMA", checkNoRMA},
	{"LinkBesideTraffic", checkLinkBesideTraffic},
	{"LinkEnds", checkLinkEnds},
	{"FramesBeforeStart", checkFramesBeforeStart},
	{"Sizes", checkSizes},
	{"ManyPeers", checkManyPeers},
	{"Flush", checkFlush},
	{"PollFlushes", checkPollFlushes},
	{"Prompt", checkPrompt},
	{"BackPressure", checkBackPressure},
	{"BodyLifetime", checkBodyLifetime},
	{"Fairness", checkFairness},
	{"Transfers", checkTransfers},
	{"ManyTransfers", checkManyTransfers},
	{"OverlappingMemory", checkOverlappingMemory},
	{"TokenOrder", checkTokenOrder},
	{"ReceivesLeaveRoom", checkReceivesLeaveRoom},
	{"Map", checkMap},
	{"IdleSleep", checkIdleSleep},
	{"WakeForFrames", asleep(checkManyPeers)},
	{"WakeForRoom", asleep(checkBackPressure)},
	{"WakeForTransfers", asleep(checkManyTransfers)},
	{"WakeForDown", asleep(checkPeerCloses)},
	{"WakeRace", checkWakeRace},
	{"ArmSeesWork", checkArmSeesWork},
	{"Shut", checkShut},
	{"PeerCloses", checkPeerCloses},
	{"Durable", checkDurable},
	{"Leaks", checkLeaks},
	{"Allocations", checkAllocations},
}

func (c check) run(cfg Config) error {
	cfg.Slow = max(cfg.Slow, 1)
	cfg.Timeout = cmp.Or(cfg.Timeout, 20*time.Second*time.Duration(cfg.Slow))
	j := &job{Config: cfg}
	err := catch(func() { c.body(j) })
	return errors.Join(err, catch(j.close))
}

var errNotOffered = errors.New("the server does not offer this")

// A verdict is the panic that ends a check early.
type verdict struct{ err error }

func catch(f func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case verdict:
			err = p.err
		default:
			panic(p)
		}
	}()
	f()
	return nil
}

func failf(format string, args ...any) { panic(verdict{fmt.Errorf(format, args...)}) }

func must(what string, err error) {
	if err != nil {
		failf("%s: %w", what, err)
	}
}

func skipUnless(offered bool) {
	if !offered {
		panic(verdict{errNotOffered})
	}
}
