package servertest

import (
	"context"
	"time"

	"github.com/golci/golci/server"
)

func checkCaps(j *job) {
	a, b := j.pair()
	switch c := j.caps; {
	case c.Server == "" || j.Networks == nil && c.Server != j.Driver.Name:
		failf("Caps.Server is %q; the driver's name is %q", c.Server, j.Driver.Name)
	case c.MaxFrame < server.MinFrame:
		failf("Caps.MaxFrame is %d, below %d", c.MaxFrame, server.MinFrame)
	case c.Eager < 0 || c.Eager > c.MaxFrame:
		failf("Caps.Eager is %d with a MaxFrame of %d", c.Eager, c.MaxFrame)
	case c.Bulk > server.Tokens || c.Bulk != server.NoBulk && c.MaxTransfer <= 0:
		failf("Caps.Bulk is %d with a MaxTransfer of %d", c.Bulk, c.MaxTransfer)
	}
	caps := make(chan server.Caps, 1)
	go func() { caps <- b.to(a).conn.Caps() }()
	b.send(a, 100)
	j.settle()
	if other := <-caps; other != j.caps || a.to(b).conn.Caps() != j.caps {
		failf("Caps changed, or differ between like servers: %+v and %+v", j.caps, other)
	}
}

func checkNoRMA(j *job) {
	skipUnless(j.Networks == nil)
	adjust := j.Adjust
	j.Adjust = func(o *server.Options) {
		if adjust != nil {
			adjust(o)
		}
		o.NoRMA = true
	}
	a, b := j.pair()
	if j.caps.Bulk == server.RMA {
		failf("the server offers RMA under Options.NoRMA")
	}
	a.send(b, 100)
	j.someTransfers(a, b, 4, 5000)
	j.settle()
}

// checkLinkBesideTraffic gives the race detector a Link beside other calls.
func checkLinkBesideTraffic(j *job) {
	r := j.open(4)
	for _, late := range r[1:] {
		j.link(r[0], late, func() {
			if p := r[0].to(r[1]); p.started && p.sent == p.quota {
				r[0].send(r[1], 1)
				r[1].send(r[0], 1)
			}
			r[0].step()
			r[1].step()
			time.Sleep(10 * time.Microsecond)
		})
		r[0].start(late)
		late.start(r[0])
		late.send(r[0], 10)
	}
	j.settle()
}

// checkLinkEnds links to peers that stay silent, hang up, or talk nonsense.
// Link may fail or not, but must return and leave the server usable.
func checkLinkEnds(j *job) {
	skipUnless(j.Networks == nil)
	const silent, gone, garbled = 2, 3, 4
	r := j.open(5)
	for id := silent; id <= garbled; id++ {
		ours, theirs := j.sockets()
		j.frees = append(j.frees, func() { ours.Close(); theirs.Close() })
		switch id {
		case gone:
			theirs.Close()
		case garbled:
			_, err := theirs.Write(pattern(0, 2048))
			must("writing to a link socket", err)
		}
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Millisecond)
		returned := make(chan struct{})
		go func() {
			defer close(returned)
			defer cancel()
			_, _ = r[0].server.Link(ctx, id, ours)
		}()
		select {
		case <-returned:
			r[0].peers[id].mayFail = true
		case <-time.After(j.Timeout):
			failf("Link outlived its context")
		}
	}
	j.link(r[0], r[1], func() { time.Sleep(100 * time.Microsecond) })
	r[0].start(r[1])
	r[1].start(r[0])
	r[1].send(r[0], 100)
	j.settle(r[0], r[1])
}

func checkFramesBeforeStart(j *job) {
	r := j.open(2)
	j.linger()
	j.link(r[0], r[1], func() { time.Sleep(100 * time.Microsecond) })
	r[0].start(r[1])
	r[0].send(r[1], 50)
	j.linger()
	r[1].start(r[0])
	j.settle()
}
