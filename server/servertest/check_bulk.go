package servertest

import (
	"bytes"
	"slices"

	"github.com/golci/golci/server"
)

// checkTransfers moves each size alone, between odd addresses.
func checkTransfers(j *job) {
	a, b := j.pair()
	skipUnless(j.caps.Bulk != server.NoBulk)
	for _, way := range j.ways() {
		src, dst := j.regions(way, a, b, j.maxTransfer()+3*guard)
		for i, n := range edges(20, j.maxTransfer()) {
			at := guard + i*7%guard
			copy(src.buf, pattern(0, n+3*guard)) // so that stray bytes are not zeros
			move(way, src, i*5%guard, dst, at, n)
			j.settle()
			if !isZero(dst.buf[:at]) || !isZero(dst.buf[at+n:][:guard]) {
				failf("a transfer (op %d, %d bytes) wrote outside its range", way, n)
			}
			clear(dst.buf[at:][:n])
		}
		src.memory.Close()
		dst.memory.Close()
	}
}

// someTransfers asks for count transfers in each way, of up to size bytes.
func (j *job) someTransfers(from, to *rank, count, size int) (all []*transfer) {
	size = min(size, j.maxTransfer())
	for _, way := range j.ways() {
		src, dst := j.regions(way, from, to, count*size)
		for i := range count {
			all = append(all, move(way, src, i*size, dst, i*size, size-int(mix(i)>>40)%size))
		}
	}
	return all
}

// checkManyTransfers mixes frames with more transfers than most queues hold.
func checkManyTransfers(j *job) {
	r := j.mesh(3)
	skipUnless(j.caps.Bulk != server.NoBulk)
	for _, load := range []struct{ count, size int }{{1, 100}, {1, largest}, {j.scaled(1500), 700}, {j.scaled(24), 300 << 10}} {
		j.linger()
		j.someTransfers(r[0], r[1], load.count, load.size)
		j.settle()
		for _, other := range r[1:] {
			j.someTransfers(other, r[0], load.count, load.size)
			other.send(r[0], 200)
		}
		j.someTransfers(r[0], r[1], load.count, load.size)
		r[0].send(r[1], 200)
		j.settle()
	}
	j.linger()
}

// checkOverlappingMemory registers the same pages several times, off their
// boundaries, and ends each registration while the later ones are in use.
func checkOverlappingMemory(j *job) {
	a, b := j.pair()
	skipUnless(j.caps.Bulk != server.NoBulk)
	for _, way := range slices.Repeat(j.ways(), 2) {
		srcAccess, dstAccess := rights(way)
		from, to := j.alloc(20000), j.alloc(20000)
		var srcs, dsts []region
		for _, span := range [][2]int{{0, 20000}, {0, 20000}, {1, 9000}, {4099, 19999}, {5000, 5001}} {
			srcs = append(srcs, a.register(from[span[0]:span[1]], srcAccess))
			dsts = append(dsts, b.register(to[span[0]:span[1]], dstAccess))
		}
		for closed := range srcs {
			for i := closed; i < len(srcs); i++ {
				n := min(len(srcs[i].buf), j.maxTransfer())
				clear(to)
				move(way, srcs[i], len(srcs[i].buf)-n, dsts[i], 0, n)
				j.settle()
			}
			srcs[closed].memory.Close()
			dsts[closed].memory.Close()
		}
	}
}

// checkTokenOrder sends in the reverse order of the Receives, after frames have
// passed them, and uses the same tokens again.
func checkTokenOrder(j *job) {
	a, b := j.pair()
	skipUnless(j.caps.Bulk == server.Tokens)
	n := min(3000, j.maxTransfer())
	tokens := []uint64{0, 1 << 32, 1 << (server.TokenBits - 1)}
	src, dst := j.regions(server.Receive, a, b, n*len(tokens))
	for range 2 {
		var receives []*transfer
		var sends []func()
		for i, token := range tokens {
			t := move(server.Receive, src, i*n, dst, i*n, n)
			sends, receives = append(sends, t.then), append(receives, t)
			t.Token, t.then = token, nil
		}
		j.until("Receives to be accepted", func() bool { return b.to(a).open == len(tokens) })
		a.send(b, 100)
		j.until("frames to pass open Receives", func() bool { return b.to(a).received == a.to(b).quota })
		for i, send := range slices.Backward(sends) {
			send()
			j.until("a token's data", func() bool { return receives[i].done })
		}
		j.settle()
	}
}

// checkReceivesLeaveRoom has both sides post all the Receives that they can
// before either sends.
func checkReceivesLeaveRoom(j *job) {
	a, b := j.pair()
	skipUnless(j.caps.Bulk == server.Tokens)
	var held []func()
	holding := true
	for _, t := range append(j.someTransfers(a, b, j.scaled(1500), 64), j.someTransfers(b, a, j.scaled(1500), 64)...) {
		send := t.then
		t.then = func() {
			if holding {
				held = append(held, send)
			} else {
				send()
			}
		}
	}
	j.linger()
	holding = false
	for _, send := range held {
		send()
	}
	j.settle()
}

func checkMap(j *job) {
	a, b := j.pair()
	mapper, ok := a.to(b).conn.(server.Mapper)
	skipUnless(ok && j.caps.Bulk == server.RMA)
	const n = 10000
	g := b.register(j.alloc(n + 9)[9:], server.RemoteRead|server.RemoteWrite)
	mem, release := mapper.Map(g.key(a), n)
	skipUnless(mem != nil || j.Alloc != nil)
	if len(mem) != n {
		failf("Map returned %d bytes; want %d", len(mem), n)
	}
	copy(g.buf, pattern(mix(1), n))
	if !bytes.Equal(mem, g.buf) {
		failf("a mapping does not show the peer's writes")
	}
	a.close()
	copy(mem, pattern(mix(2), n))
	if !bytes.Equal(g.buf, pattern(mix(2), n)) {
		failf("the peer does not see writes to a mapping that outlives its server")
	}
	released := make(chan struct{})
	go func() {
		defer close(released)
		release()
	}()
	<-released
}
