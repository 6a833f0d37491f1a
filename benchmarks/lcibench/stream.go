package main

import "github.com/golci/golci/cq"

func stream(b *bench, size int) (trial, error) {
	n := windowLen(size)
	p, err := b.pair(n, size)
	if err != nil {
		return trial{}, err
	}
	if b.conn != "none" {
		return connStream(b, p)
	}
	s, err := b.initiator(p)
	if err != nil {
		return trial{}, err
	}

	var round []func() error
	add := func(wanted bool, step func() error) {
		if wanted {
			round = append(round, step)
		}
	}
	// pass adds an empty message from the ranks that tell to those that hear.
	pass := func(tells, hears bool) {
		add(hears && b.rank == 0, func() error { return p.out.awaitAck(b.ctx) })
		add(tells, func() error { return p.out.sendAck(b.ctx) })
		add(hears && b.rank == 1, func() error { return p.out.awaitAck(b.ctx) })
	}
	origin, target := b.rank == 0 || b.both, b.rank == 1 || b.both
	switch {
	case !b.oneSided():
		r := b.receiver(&p.in)
		add(target, r.start)
		add(origin, s.send)
		add(target, r.finish)
		pass(target, origin)
	case !p.in.inspect: // the target takes no part
		add(origin, s.send)
	case b.op == cq.Put:
		add(origin, s.send)
		pass(origin, target)
		add(target, p.in.consumeAll)
		pass(target, origin)
	default:
		add(target, p.out.produceStep)
		pass(target, origin)
		add(origin, s.send)
		add(origin, p.in.consumeAll)
		pass(origin, target)
	}
	if b.both {
		n *= 2
	}
	if round == nil {
		return trial{}, nil
	}
	return inSteps(n, round), nil
}

func incast(b *bench, size int) (t trial, err error) {
	n, sources := windowLen(size), []int{b.rank}
	if b.rank == 0 {
		sources = nil
		for rank := 1; rank < b.team.Size(); rank++ {
			sources = append(sources, rank)
		}
	}
	mem, err := b.alloc(len(sources) * b.lanes * n * size)
	if err != nil {
		return t, err
	}
	var links []*link
	for lane := range b.lanes {
		dev, err := b.device(lane)
		if err != nil {
			return t, err
		}
		for _, source := range sources {
			l := b.link(dev, lane, source, source-b.rank, mem.bytes[len(links)*n*size:], n, size)
			links = append(links, &l)
		}
	}

	if b.rank == 0 {
		r := b.receiver(links...)
		round := []func() error{r.start, r.finish}
		for _, l := range links {
			round = append(round, func() error { return l.sendAck(b.ctx) })
		}
		return inSteps(len(links)*n, round), nil
	}
	for _, l := range links {
		s := b.sender(l)
		t.lanes = append(t.lanes, func() error {
			if err := s.send(); err != nil {
				return err
			}
			return l.awaitAck(b.ctx)
		})
	}
	return t, nil
}
