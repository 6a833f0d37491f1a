package servertest

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// asleep runs a check with ranks that sleep whenever they may, so that it
// times out if a wake-up is lost.
func asleep(body func(*job)) func(*job) {
	return func(j *job) {
		j.sleepy = true
		body(j)
	}
}

// fallAsleep drives r until it sleeps, and nothing wakes it.
func (j *job) fallAsleep(r *rank, when string) {
	j.wait("a lasting sleep "+when, func() bool {
		r.step()
		return r.sleep != nil && (r.sleep.Blind || !r.sleepEnds(10*time.Millisecond))
	})
}

// checkIdleSleep sees that a server with nothing to do lets its caller sleep.
func checkIdleSleep(j *job) {
	j.sleepy = true
	j.fallAsleep(j.open(2)[0], "with no connection")
	j.close()

	a, b := j.pair()
	a.send(b, 100)
	b.send(a, 100)
	j.settle()
	j.linger()
	j.fallAsleep(a, "after traffic")
	j.fill(a, b)
	j.fallAsleep(a, "while the peer does not poll")
	b.close()
	j.until("a Down", func() bool { return a.to(b).down != nil })
	j.fallAsleep(a, "after a Down")
}

// checkArmSeesWork calls Arm when work has come since the last Poll.
func checkArmSeesWork(j *job) {
	a, b := j.pair()
	wakes := func(work string) {
		if b.arm() {
			j.until("the end of a sleep that began with "+work, func() bool { return b.sleepEnds(0) }, a)
		}
		b.poll()
	}
	for range 10 {
		j.settle()
		a.send(b, 1)
		j.flush(a, b)
		if b.to(a).received < a.to(b).sent {
			wakes("a frame waiting")
		}
	}
	j.settle()
	j.linger()
	a.to(b).mayFail, b.to(a).mayFail = true, true
	b.to(a).shutDown(errShut)
	wakes("a Down waiting")
}

// checkWakeRace has two goroutines answer each other and sleep in between, so
// that frames arrive during Arm.
func checkWakeRace(j *job) {
	j.sleepy = true
	a, b := j.pair()
	rounds := j.scaled(1000)
	var wg sync.WaitGroup
	var finished atomic.Int32
	var errs [2]error
	for first, r := range []*rank{a, b} {
		p := &r.peers[1-r.id]
		wg.Go(func() {
			errs[first] = catch(func() {
				for round := 1; round <= rounds; round++ {
					j.wait("a wake-up", func() bool {
						if due := min(p.received+first, rounds); p.quota < due {
							r.rouse()
							p.quota = due
						}
						if r.sleep != nil && r.sleepEnds(time.Millisecond) {
							r.rouse()
						} else if !r.step() {
							runtime.Gosched()
						}
						return p.received >= round && p.sent >= round
					})
				}
			})
			// The peer may still need this side's Poll.
			for finished.Add(1); finished.Load() < 2 && errs[first] == nil; runtime.Gosched() {
				errs[first] = catch(func() { r.poll() })
			}
		})
	}
	wg.Wait()
	must("sleeping on two goroutines", errors.Join(errs[:]...))
}
