package servertest

import (
	"errors"

	"github.com/golci/golci/server"
)

var errShut = errors.New("shut by the test")

// interrupt puts a and b in the middle of frames and transfers, further on for
// a greater stage. It returns the transfers.
func (j *job) interrupt(a, b *rank, stage int) []*transfer {
	a.send(b, 1)
	j.settle()
	all := append(j.someTransfers(a, b, 4, 2<<20), j.someTransfers(b, a, 4, 2<<20)...)
	a.send(b, 300)
	b.send(a, 300)
	a.stage()
	for range stage {
		b.step()
		a.step()
	}
	a.rouse()
	b.rouse()
	a.to(b).mayFail, b.to(a).mayFail = true, true
	return all
}

// leftAlone fails if anything writes to the buffers that p's transfers filled.
func (j *job) leftAlone(all []*transfer, p *peer, when string) {
	var buffers [][]byte
	for _, t := range all {
		if t.peer == p && t.Op != server.Write {
			clear(t.Local)
			buffers = append(buffers, t.Local)
		}
	}
	j.linger()
	for _, buf := range buffers {
		if !isZero(buf) {
			failf("a transfer's buffer was written to %s", when)
		}
	}
}

func checkShut(j *job) {
	for round := range 8 {
		stage, peerPolls := round/2, round%2 == 0
		r := j.mesh(3)
		a, b, c := r[0], r[1], r[2]
		all := j.interrupt(a, b, stage)
		p, driven := a.to(b), r
		if !peerPolls {
			driven = r[:1]
			a.to(c).mayFail, c.to(a).mayFail = j.SharedFate, j.SharedFate
		}
		p.shutDown(errShut)
		p.conn.Shut(errors.New("a second cause"))
		a.sendFrame(b.id)
		j.until("a Down after Shut", func() bool { return p.down != nil }, driven...)
		if !errors.Is(p.down, errShut) {
			failf("the cause of a Down is %q; Shut was given %q", p.down, errShut)
		}
		p.conn.Shut(errShut)
		j.leftAlone(all, p, "after its Done")
		if !a.to(c).mayFail {
			j.survive(a, c)
		}
		j.close()
	}
}

func checkPeerCloses(j *job) {
	for stage := range 4 {
		r := j.mesh(3)
		a, b, c := r[0], r[1], r[2]
		all := j.interrupt(a, b, stage)
		b.close()
		j.leftAlone(all, b.to(a), "after Close")
		j.until("a Down after the peer's Close", func() bool { return a.to(b).down != nil && c.to(b).down != nil })
		if err := c.to(b).down; !errors.Is(err, server.ErrHangUp) {
			failf("the Down of an idle peer that closed is %q; want server.ErrHangUp", err)
		}
		j.survive(a, c)
		j.close()
	}
}

// survive sees that two ranks still talk.
func (j *job) survive(a, b *rank) {
	a.send(b, 100)
	b.send(a, 100)
	j.someTransfers(b, a, 2, 10000)
	j.settle(a, b)
}

func checkDurable(j *job) {
	for _, burst := range []int{1, 20, 5000} {
		a, b := j.pair()
		skipUnless(j.caps.Durable)
		j.size = func(n int) int { return n % 9 }
		b.send(a, 1) // never read
		b.step()
		a.send(b, burst)
		j.flush(a, b)
		a.close()
		j.until("a Down", func() bool { return b.to(a).down != nil })
		if got := b.to(a).received; got != burst {
			failf("%d of %d frames arrived that were flushed before Close", got, burst)
		}
		j.close()
	}
}
