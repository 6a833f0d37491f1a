//go:build ofi && linux && cgo

package ofi

// traits is what a provider's own attributes do not say. The zero value, which
// an unknown provider gets, relies on nothing beyond them.
type traits struct {
	// sockets: it listens on the host's IP stack.
	// accepts: each of its connections takes a descriptor there.
	sockets, accepts bool
	// software: the CPU carries out its reads and writes, so small ones cost more
	// than gathered frames.
	software bool
	// descriptor: its completion queue has a descriptor worth waiting on.
	// wakes: that descriptor shows all work, also at the target of a transfer.
	descriptor, wakes bool
	// uuid: its authorization key is a UUID that keeps jobs apart.
	uuid bool
	// packet, if not zero, is the longest message that it sends eagerly.
	packet int
	// noRendezvous: tagged messages stay within a packet. A longer one outlives
	// its sender on shm, and on verbs crashes a receiver that is closing.
	noRendezvous bool
	// halfReads: it crashes if it is closed with a read half received, also one of
	// its own for a long tagged message. See sever.c.
	halfReads bool

	// psm2: a first send blocks until the peer's library answers, so it needs its
	// own progress thread. Its reads and writes are not used: they are active
	// messages, one of which crashes a target that is closing.
	psm2 bool

	// shm: endpoints in one process use each other's mappings, and crash if one
	// closes before the rest. Whatever is longer than a packet is copied in the
	// post, if it is a read or a write, or else by the peer, which nothing stops.
	shm bool
	// inOrder: operations that wait for a peer complete in order, so one that
	// waits for a dead peer holds up all that follow.
	inOrder bool
	// losesSiblings: it loses transfers between endpoints of one process, unless
	// both happen to send before either receives.
	losesSiblings bool
}

func (o offer) traits() traits {
	switch o.core() {
	case "tcp", "net":
		return traits{sockets: true, accepts: true, software: true, descriptor: true, wakes: true, halfReads: o.version < 118}
	case "sockets":
		return traits{sockets: true, accepts: true, software: true}
	case "udp":
		return traits{sockets: true, software: true}
	case "verbs":
		return traits{descriptor: true, wakes: true, noRendezvous: true}
	case "cxi":
		return traits{descriptor: true}
	case "efa":
		return traits{packet: 8 << 10}
	case "shm":
		return traits{shm: true, software: true, packet: 4 << 10, noRendezvous: true,
			inOrder: o.version < 200, losesSiblings: o.version >= 200}
	case "psm2":
		return traits{psm2: true, uuid: true}
	case "psm3", "opx":
		return traits{uuid: true}
	}
	return traits{}
}
