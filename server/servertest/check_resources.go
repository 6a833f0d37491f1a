package servertest

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/golci/golci/server"
)

type resources struct{ descriptors, sharedMappings, goroutines int }

func held() resources {
	dir, err := os.Open("/dev/fd")
	must("counting descriptors", err)
	defer dir.Close()
	fds, err := dir.Readdirnames(0)
	must("counting descriptors", err)
	maps, _ := os.ReadFile("/proc/self/maps") // only Linux has it
	return resources{len(fds), bytes.Count(maps, []byte("-s ")), runtime.NumGoroutine()}
}

// checkLeaks closes servers that have Conns, Memory and transfers open.
func checkLeaks(j *job) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would hide leaks
	cycle := func() {
		r := j.mesh(3)
		r[2].close()
		j.until("a Down", func() bool { return r[0].to(r[2]).down != nil })
		j.survive(r[0], r[1])
		j.someTransfers(r[0], r[1], 2, 10000)
		r[1].step()
		r[0].arm()
		j.close()
	}
	cycle() // a library may keep what it opens first
	before := held()
	for range 3 {
		cycle()
	}
	var after resources
	if catch(func() {
		j.wait("resources", func() bool {
			time.Sleep(time.Millisecond)
			after = held()
			return after.descriptors <= before.descriptors && after.sharedMappings <= before.sharedMappings &&
				after.goroutines <= before.goroutines
		})
	}) != nil {
		failf("closed servers leak: the process held %+v before and %+v after", before, after)
	}
	runtime.GC() // panics if a runtime.Pinner was dropped while pinning
}

func checkAllocations(j *job) {
	a, b := j.pair()
	var ev server.Events
	var due int // events
	drain := func() {
		j.wait("events", func() bool {
			ev.Reset()
			a.server.Poll(&ev)
			b.server.Poll(&ev)
			due -= len(ev.Frames) + len(ev.Done)
			return due <= 0
		})
	}
	steady := func(what string, round func()) {
		for range j.scaled(500) {
			round()
		}
		if n := testing.AllocsPerRun(j.scaled(200), round); n > 0 {
			failf("a round of %s allocates %v times", what, n)
		}
	}

	body := pattern(0, server.MinFrame)
	steady("frames", func() {
		for _, n := range []int{0, 8, len(body)} {
			if a.to(b).conn.Send(0, 0, body[:n]) {
				due++
			}
		}
		a.server.Flush()
		drain()
	})

	n := min(j.maxTransfer(), 20000)
	for _, way := range j.ways() {
		src, dst := j.regions(way, a, b, n)
		t := move(way, src, 0, dst, 0, n)
		send := &server.Transfer{Op: server.Send, Local: src.buf, Memory: src.memory, Token: t.Token}
		steady("transfers", func() {
			if !t.peer.conn.Transfer(&t.Transfer) {
				drain()
				return
			}
			due++
			b.server.Flush()
			if way == server.Receive {
				due++
				j.wait("room for a Send", func() bool { return a.to(b).conn.Transfer(send) || a.poll() })
			}
			drain()
		})
	}
}
