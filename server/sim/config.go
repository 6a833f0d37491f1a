// Package sim is a network for ranks that all live in one process. Its
// capabilities can be switched and its faults are seeded, so that every path of
// the protocol can be tested without hardware.
//
// It uses no descriptor, goroutine or clock, and its state grows with the pairs
// of ranks that talk. Ranks may run on any goroutines. When one goroutine
// drives them all, the same [Config] and calls give the same run.
//
// It also checks its callers: a breach of the contract of package server
// panics, and the Body of a frame is overwritten as soon as it expires.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/golci/golci/server"
)

// Name is the [server.Caps.Server] of every simulated connection.
const Name = "sim"

// Config describes a simulated job. The zero value is one host, with no faults.
type Config struct {
	Seed uint64
	// Host, if set, places each rank on a numbered host. Every device then has
	// two servers: one for its own host and one for the others.
	Host func(rank int) int
	// Local describes the connections within a host, and Remote the others.
	Local, Remote Link
	Faults        Faults
}

// Link describes a kind of connection. Zero sizes have useful defaults.
type Link struct {
	// These become the connection's [server.Caps].
	Bulk                         server.Bulk
	MaxFrame, Eager, MaxTransfer int
	MinRMA, InPieces             int
	Gather, Durable, OwnsSocket  bool
	// Mapper makes an RMA connection a [server.Mapper].
	Mapper bool
	// QueueBytes is how much may be sent and not yet polled before Send
	// refuses. The frame that crosses it is still accepted.
	QueueBytes int
	// QueueTransfers is how many transfers may be open, not counting Receives.
	QueueTransfers int
}

// Faults holds the probability, from 0 to below 1, of each mishap.
type Faults struct {
	// Refuse has a Send or Transfer find no room.
	Refuse float64
	// Partial has a Flush leave frames pending, a Poll report only some of the
	// frames that have come, and a transfer copy its bytes in several steps.
	Partial float64
	// Delay holds back a connection, a transfer, its Done or the news of a
	// hang-up for up to MaxDelay calls to Poll, which also reorders Dones. When
	// it is not zero, a hang-up loses frames unless the link is Durable.
	Delay    float64
	MaxDelay int
	// FailRegister has Register fail with [ErrInjected].
	FailRegister float64
	// NoKey makes a registration that no peer can reach, and NoMap one that no
	// peer can map.
	NoKey, NoMap float64
	// FailTransfer has a transfer end half-way with [ErrInjected]. A Send and
	// its Receive fail together.
	FailTransfer float64
}

// ErrInjected is the error of a failure that [Faults] asked for.
var ErrInjected = errors.New("sim: injected fault")

func (l Link) withDefaults() Link {
	l.MaxFrame = cmp.Or(l.MaxFrame, 32<<10)
	l.Eager = cmp.Or(l.Eager, l.MaxFrame)
	l.MaxTransfer = cmp.Or(l.MaxTransfer, 1<<30)
	l.QueueBytes = cmp.Or(l.QueueBytes, 128<<10)
	l.QueueTransfers = cmp.Or(l.QueueTransfers, 64)
	if l.MaxFrame < server.MinFrame || l.Eager > l.MaxFrame || min(l.Eager, l.MaxTransfer, l.QueueBytes, l.QueueTransfers) < 0 {
		misuse("the sizes of %+v are out of range", l)
	}
	return l
}

func (l *Link) caps() server.Caps {
	return server.Caps{Server: Name, MaxFrame: l.MaxFrame, Eager: l.Eager, Bulk: l.Bulk, MaxTransfer: l.MaxTransfer,
		InPieces: l.InPieces, MinRMA: l.MinRMA, Gather: l.Gather, Durable: l.Durable, OwnsSocket: l.OwnsSocket}
}

// dice is one seeded stream of decisions. Each server and each pair has its
// own, so that none depends on the order in which the others were made.
type dice struct{ pcg rand.PCG }

func newDice(seed uint64, device, a, b int) dice {
	return dice{*rand.NewPCG(seed, uint64(device)<<48^uint64(a)<<24^uint64(b))}
}

func (d *dice) roll(p float64) bool { return p > 0 && float64(d.pcg.Uint64()>>11) < p*(1<<53) }

// below returns a number from 0 to n-1.
func (d *dice) below(n int) int { return int(d.pcg.Uint64() % uint64(n)) }

// delay returns a number of Polls to wait.
func (d *dice) delay(f *Faults) int {
	if !d.roll(f.Delay) {
		return 0
	}
	return 1 + d.below(cmp.Or(f.MaxDelay, 8))
}

func misuse(format string, args ...any) { panic("sim: " + fmt.Sprintf(format, args...)) }
