package main

import "github.com/golci/golci/lci"

const (
	matchDepth = 1024
	// matchStep is odd, so its multiples visit every tag.
	matchStep = 389
)

func match(b *bench, size int) (trial, error) {
	p, err := b.pair(matchDepth, size)
	if err != nil {
		return trial{}, err
	}
	team, w := b.dev.Team, b.waiter(b.dev, matchDepth)
	if b.rank == 1 {
		return oneLane(matchDepth, func() error {
			for tag, buf := range p.in.slots {
				if _, err := team.PostRecv(0, uint64(tag), buf, w.c); err != nil {
					return err
				}
			}
			if err := p.in.sendAck(b.ctx); err != nil {
				return err
			}
			if err := w.wait(matchDepth); err != nil {
				return err
			}
			return p.in.consumeAll()
		}), nil
	}
	return oneLane(matchDepth, func() error {
		p.out.produceAll()
		if err := p.out.awaitAck(b.ctx); err != nil {
			return err
		}
		posted, buf := 0, p.out.slots[0]
		for i := range uint64(matchDepth) {
			tag := i * matchStep % matchDepth
			if p.out.verify {
				buf = p.out.slots[tag]
			}
			result, err := team.PostSend(1, tag, buf, w.c, w.try...)
			if result == lci.Retry {
				result, err = team.PostSend(1, tag, buf, w.c, w.queued...)
			}
			if err != nil {
				return err
			}
			if result == lci.Posted {
				posted++
			}
		}
		return w.wait(posted)
	}), nil
}
