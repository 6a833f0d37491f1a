package main

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A pair is one rank's ends of the flows to and from the other.
type pair struct {
	out, in link
	// outMem and inMem are the memory of the two windows.
	outMem, inMem block
}

func (b *bench) pair(n, size int) (p *pair, err error) {
	p, peer := new(pair), 1-b.rank
	if p.outMem, p.inMem, err = b.allocTwo(n * size); err != nil {
		return nil, err
	}
	p.out = b.link(b.dev, 0, b.rank, peer, p.outMem.bytes, n, size)
	p.in = b.link(b.dev, 0, peer, peer, p.inMem.bytes, n, size)
	return p, nil
}

// initiator returns the sender of p's operations. That of gets fills p.in.
func (b *bench) initiator(p *pair, opts ...lci.Option) (s *sender, err error) {
	local, exposed := &p.out, p.inMem
	if b.op == cq.Get {
		local, exposed = &p.in, p.outMem
	}
	s = b.sender(local, opts...)
	if b.oneSided() {
		s.target, err = b.expose(exposed)
	}
	return s, err
}

func pingpong(b *bench, size int) (trial, error) {
	p, err := b.pair(1, size)
	switch {
	case err != nil:
		return trial{}, err
	case b.conn != "none":
		return connPingpong(b, p)
	case b.op == cq.Send && b.post == "blocking":
		return oneLane(2, blockingPingpong(b.ctx, &p.out, &p.in)), nil
	}

	// A put or get passes the turn with a notification.
	var opts []lci.Option
	if b.oneSided() {
		opts = append(opts, lci.Notify(p.out.tag, nil))
	}
	if b.op == cq.Get && b.rank == 1 {
		p.out.produceAll()
	}
	s, err := b.initiator(p, opts...)
	r := b.receiver(&p.in)
	send, receive := []func() error{s.send}, []func() error{r.start, r.finish}
	if b.op == cq.Put && p.in.inspect {
		receive = append(receive, p.in.consumeAll)
	}
	if b.op == cq.Get && p.in.inspect {
		send = []func() error{p.out.produceStep, s.send, p.in.consumeAll}
	}
	return b.takeTurns(2, send, receive), err
}

// takeTurns returns a trial in which rank 0 sends first.
func (b *bench) takeTurns(ops int, send, receive []func() error) trial {
	if b.rank == 1 {
		return inSteps(ops, append(receive, send...))
	}
	return inSteps(ops, append(send, receive...))
}

func inSteps(ops int, round []func() error) trial {
	return oneLane(ops, func() error { return steps(round...) })
}

// blockingPingpong returns a round of plain sends and receives.
func blockingPingpong(ctx context.Context, out, in *link) func() error {
	team, peer, tag := out.dev.Team, out.peer, out.tag
	return func() error {
		for turn := range 2 {
			if turn != peer {
				buf := out.slot(0)
				out.produce(buf)
				if err := team.Send(ctx, peer, tag, buf); err != nil {
					return err
				}
				continue
			}
			buf := in.slot(0)
			if _, err := team.Recv(ctx, peer, tag, buf); err != nil {
				return err
			}
			if err := in.consume(buf); err != nil {
				return err
			}
		}
		return nil
	}
}

func goroutines(b *bench, size int) (trial, error) {
	t, peer := trial{ops: 2, minRounds: 16}, 1-b.rank
	apart := (size + lineSize - 1) / lineSize * lineSize
	outMem, inMem, err := b.allocTwo(b.lanes * apart)
	if err != nil {
		return t, err
	}
	for lane := range b.lanes {
		dev, err := b.device(lane)
		if err != nil {
			return t, err
		}
		out := b.link(dev, lane, b.rank, peer, outMem.bytes[lane*apart:], 1, size)
		in := b.link(dev, lane, peer, peer, inMem.bytes[lane*apart:], 1, size)
		t.lanes = append(t.lanes, blockingPingpong(b.ctx, &out, &in))
	}
	return t, nil
}
