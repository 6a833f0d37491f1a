package servertest

import "slices"

// edges returns sizes from 1 to limit: the small ones, and those around the
// powers of two and the limit.
func edges(small, limit int) []int {
	sizes := []int{limit - 1, limit}
	for n := range small {
		sizes = append(sizes, n)
	}
	for n := 8; n <= limit; n *= 2 {
		sizes = append(sizes, n-1, n, n+1)
	}
	slices.Sort(sizes)
	return slices.DeleteFunc(slices.Compact(sizes), func(n int) bool { return n < 1 || n > limit })
}

func checkSizes(j *job) {
	a, b := j.pair()
	sizes := append([]int{0}, edges(j.scaled(600), j.maxFrame())...)
	for n := 1; n <= 64; n++ {
		sizes = append(sizes, j.maxFrame()-n)
	}
	j.size = func(n int) int { return sizes[n%len(sizes)] }
	for range sizes { // each alone, as a request and its reply
		a.send(b, 1)
		j.settle()
		b.send(a, 1)
		j.settle()
	}
	a.send(b, 3*len(sizes))
	b.send(a, 3*len(sizes))
	j.settle()
}

func checkManyPeers(j *job) {
	ranks := j.mesh(5)
	for _, burst := range []int{1, 1, 7, j.scaled(1000)} {
		j.linger()
		for _, a := range ranks {
			for _, b := range ranks {
				if a != b {
					a.send(b, burst)
				}
			}
			j.settle()
		}
	}
	j.linger()
}

// flush drives a and b until a has sent its frames and none is pending.
func (j *job) flush(a, b *rank) {
	j.until("Flush to report nothing pending", func() bool {
		a.stage()
		return !a.server.Flush() && a.to(b).sent == a.to(b).quota
	}, a, b)
}

// checkFlush sees that frames which are not pending need no more of the sender.
func checkFlush(j *job) {
	a, b := j.pair()
	for _, burst := range []int{1, 1, 2, 10, j.scaled(500), 1} {
		a.send(b, burst)
		j.flush(a, b)
		j.until("flushed frames", func() bool { return b.to(a).received == a.to(b).sent }, b)
	}
}

func checkPollFlushes(j *job) {
	a, b := j.pair()
	for _, burst := range []int{1, 10, j.scaled(500)} {
		a.send(b, burst)
		j.wait("frames sent with Poll and no Flush", func() bool {
			a.stage()
			a.poll()
			b.poll()
			return b.to(a).received == a.to(b).quota
		})
	}
}

func checkPrompt(j *job) {
	j.sleepy = true
	a, b := j.pair()
	skipUnless(j.caps.Prompt)
	for range 5 {
		j.until("the receiver's sleep", func() bool { return b.sleep != nil }, b)
		a.send(b, 1)
		a.stage()
		j.until("a frame sent with neither Flush nor Poll", func() bool { return b.to(a).received == a.to(b).quota }, b)
	}
}

// fill sends to a rank that does not poll, until Send keeps refusing.
func (j *job) fill(a, b *rank) {
	const unbounded = 256 << 20
	a.rouse()
	for total, refusals := 0, 0; refusals < 3; {
		if total > unbounded {
			failf("Send took %d bytes for a peer that does not poll", total)
		}
		if a.sendFrame(b.id) {
			total += 64 + j.size(a.to(b).sent-1)
			refusals = 0
			continue
		}
		refusals++
		a.server.Flush()
		a.poll()
	}
}

func checkBackPressure(j *job) {
	r := j.mesh(3)
	a, b, c := r[0], r[1], r[2]
	j.fill(a, b)
	a.send(c, 100) // a full connection holds up no other
	c.send(a, 100)
	j.settle(a, c)

	a.send(b, j.scaled(2000))
	j.linger(a)
	j.settle()

	j.fill(a, b)
	j.fill(b, a)
	a.send(b, j.scaled(2000))
	b.send(a, j.scaled(2000))
	j.settle()
}

func checkBodyLifetime(j *job) {
	a, b := j.pair()
	p := b.to(a)
	const rounds = 8
	for round := range rounds {
		a.send(b, 1+round*round)
		before := p.received
		j.wait("frames", func() bool {
			a.step()
			b.poll()
			return p.received > before
		})
		// Everything but a Poll or Arm of b.
		b.send(a, 200)
		a.send(b, j.scaled(4000))
		for range 20 {
			b.stage()
			b.server.Flush()
			a.step()
		}
		if round == rounds-1 {
			p.mayFail, a.to(b).mayFail = true, true
			p.shutDown(errShut)
			a.step()
		}
		for i, f := range b.events.Frames[1:] {
			must("before the next Poll", catch(func() { b.checkFrame(f, before+i) }))
		}
		if !p.shut {
			j.settle()
		}
	}
}

// checkFairness sees each rank get through while all the others flood.
func checkFairness(j *job) {
	r := j.mesh(5)
	sink, senders := r[0], r[1:]
	j.size = func(int) int { return 256 }
	for _, quiet := range senders {
		quiet.send(sink, 1)
		due := quiet.to(sink).quota
		j.wait("a frame amid a flood", func() bool {
			for _, s := range senders {
				if p := s.to(sink); s != quiet {
					p.quota = p.sent + j.scaled(2000)
				}
				s.step()
			}
			sink.poll()
			return sink.to(quiet).received >= due
		})
	}
	j.settle()
}
