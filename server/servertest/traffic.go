package servertest

import (
	"bytes"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/golci/golci/server"
)

const (
	// largest bounds the frames and transfers of the checks.
	largest = 8 << 20
	// guard is the number of bytes around a transfer that must not change.
	guard = 64
)

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, largest+1<<17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
})

func mix(n int) uint64 {
	x := uint64(n) * 0x9e3779b97f4a7c15
	return (x ^ x>>29) * 0xbf58476d1ce4e5b9
}

// pattern returns size read-only bytes that depend on seed.
func pattern(seed uint64, size int) []byte { return noise()[seed>>48:][:size] }

// mixedSize makes most frames small, and some as large as can be.
func (j *job) mixedSize(n int) int {
	switch x := int(mix(n) >> 40); {
	case x%61 == 1:
		return j.maxFrame()
	case x%13 == 1:
		return x % j.maxFrame()
	default:
		return x % 200
	}
}

func (j *job) maxFrame() int { return min(j.caps.MaxFrame, largest) }

func (j *job) maxTransfer() int { return min(j.caps.MaxTransfer, j.scaled(largest)) }

// frame returns the nth frame from one rank to another.
func (j *job) frame(from, to, n int) (head uint32, tag uint64, body []byte) {
	tag = mix(n<<16 | from<<8 | to)
	body = pattern(tag, j.size(n))
	switch n % 64 {
	case 0:
		return 0, 0, body
	case 1:
		return math.MaxUint32, math.MaxUint64, body
	}
	return uint32(tag >> 20), tag, body
}

// send asks for n more frames to be sent to other.
func (r *rank) send(other *rank, n int) {
	r.rouse()
	r.to(other).quota += n
}

// sendFrame offers the next frame, from a buffer that it then wipes.
func (r *rank) sendFrame(to int) bool {
	p := &r.peers[to]
	head, tag, body := r.job.frame(r.id, to, p.sent)
	r.scratch = append(r.scratch[:0], body...)
	defer clear(r.scratch)
	if !p.conn.Send(head, tag, r.scratch) {
		return false
	}
	p.sent++
	p.quota = max(p.quota, p.sent)
	return true
}

func (r *rank) checkFrame(f server.Frame, n int) {
	head, tag, body := r.job.frame(int(f.Peer), r.id, n)
	if f.Head != head || f.Tag != tag || len(f.Body) != len(body) {
		failf("frame %d from rank %d to %d has head %#x, tag %#x and %d bytes; want %#x, %#x and %d",
			n, f.Peer, r.id, f.Head, f.Tag, len(f.Body), head, tag, len(body))
	}
	if !bytes.Equal(f.Body, body) {
		failf("frame %d from rank %d to %d has the wrong bytes in its body of %d", n, f.Peer, r.id, len(body))
	}
}

// A region is a registered buffer.
type region struct {
	rank   *rank
	buf    []byte
	memory server.Memory
}

func (j *job) alloc(n int) []byte {
	if j.Alloc == nil {
		buf := make([]byte, n)
		j.frees = append(j.frees, func() { clear(buf[:1]) }) // keeps it referenced
		return buf
	}
	buf, free := j.Alloc(n)
	j.frees = append(j.frees, free)
	clear(buf)
	return buf
}

func (r *rank) register(buf []byte, access server.Access) region {
	r.rouse()
	memory, err := r.server.Register(buf, access)
	must("Register", err)
	return region{r, buf, memory}
}

// key returns the key under which other reaches g.
func (g region) key(other *rank) []byte {
	const prefix = "kept"
	key, ok := bytes.CutPrefix(g.memory.AppendKey([]byte(prefix), g.rank.to(other).conn), []byte(prefix))
	if !ok || len(key) == 0 || len(key) > server.MaxKey {
		failf("AppendKey must append from 1 to %d bytes for this test's memory; got %q", server.MaxKey, key)
	}
	return key
}

// A transfer is a [server.Transfer] and what became of it.
type transfer struct {
	server.Transfer
	peer           *peer
	accepted, done bool
	err            error
	// then runs once the transfer is accepted and flushed.
	then func()
	// If the transfer succeeds, dst must equal want.
	dst, want []byte
}

func (r *rank) transfer(other *rank, t *transfer) {
	r.rouse()
	t.ID, t.peer = ^uint64(len(r.transfers)), r.to(other)
	r.transfers = append(r.transfers, t)
	t.peer.waiting = append(t.peer.waiting, t)
}

func (r *rank) stageTransfers(p *peer) (accepted bool) {
	// A refused Receive must not hold back the Sends that would make room.
	var refused [server.Receive + 1]bool
	waiting := p.waiting
	p.waiting = nil
	for _, t := range waiting {
		if refused[t.Op] || !offer(p.conn, t.Transfer) {
			refused[t.Op] = true
			p.waiting = append(p.waiting, t)
			continue
		}
		t.accepted, accepted = true, true
		p.open++
		if t.then != nil {
			r.server.Flush()
			t.then()
		}
	}
	return accepted
}

// offer calls Transfer with arguments that it then wipes.
func offer(c server.Conn, t server.Transfer) bool {
	t.Key = bytes.Clone(t.Key)
	accepted := c.Transfer(&t)
	clear(t.Key)
	t = server.Transfer{}
	return accepted
}

func (r *rank) finishTransfer(d server.Done) {
	if ^d.ID >= uint64(len(r.transfers)) {
		failf("a Done has the unknown ID %#x", d.ID)
	}
	t := r.transfers[^d.ID]
	switch {
	case !t.accepted || t.done:
		failf("a Done came for a transfer that was not open")
	case d.Err != nil && !t.peer.mayFail:
		failf("a transfer (op %d, %d bytes) failed: %w", t.Op, len(t.Local), d.Err)
	case d.Err == nil && !bytes.Equal(t.dst, t.want):
		failf("a transfer (op %d, %d bytes) was done before the right bytes were in place", t.Op, len(t.Local))
	}
	t.done, t.err = true, d.Err
	t.peer.open--
	if t.Op == server.Send {
		clear(t.Local) // it is free
	}
}

// ways returns the transfers that put data in place.
func (j *job) ways() []server.Op {
	switch j.caps.Bulk {
	case server.RMA:
		return []server.Op{server.Read, server.Write}
	case server.Tokens:
		return []server.Op{server.Receive}
	}
	return nil
}

// rights returns the least access that moving data in this way needs.
func rights(way server.Op) (src, dst server.Access) {
	switch way {
	case server.Read:
		return server.RemoteRead, server.LocalWrite
	case server.Write:
		return 0, server.RemoteWrite
	}
	return 0, server.LocalWrite
}

// regions registers n bytes on each of two ranks, to move data in this way.
func (j *job) regions(way server.Op, from, to *rank, n int) (src, dst region) {
	srcAccess, dstAccess := rights(way)
	return from.register(j.alloc(n), srcAccess), to.register(j.alloc(n), dstAccess)
}

// move fills n bytes of src and asks for them to be moved to dst. It returns
// the transfer of the given way, whose Done shows that they are there.
func move(way server.Op, src region, srcOffset int, dst region, dstOffset, n int) *transfer {
	from, to := src.buf[srcOffset:][:n], dst.buf[dstOffset:][:n]
	serial := len(dst.rank.transfers)
	t := &transfer{dst: to, want: pattern(mix(serial+len(src.rank.transfers)+n), n)}
	copy(from, t.want)
	if way == server.Write {
		t.Transfer = server.Transfer{Op: way, Local: from, Memory: src.memory, Key: dst.key(src.rank), Offset: uint64(dstOffset)}
		src.rank.transfer(dst.rank, t)
		return t
	}
	t.Transfer = server.Transfer{Op: way, Local: to, Memory: dst.memory}
	if way == server.Read {
		t.Key, t.Offset = src.key(dst.rank), uint64(srcOffset)
	} else {
		t.Token = -uint64(serial) % (1 << server.TokenBits)
		t.then = func() {
			send := server.Transfer{Op: server.Send, Local: from, Memory: src.memory, Token: t.Token}
			if p := src.rank.to(dst.rank); !src.rank.closed && !p.shut && p.down == nil {
				src.rank.transfer(dst.rank, &transfer{Transfer: send})
			}
		}
	}
	dst.rank.transfer(src.rank, t)
	return t
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }
