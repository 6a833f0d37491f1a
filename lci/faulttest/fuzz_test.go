//go:build linux

package faulttest

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

// A script deals out a fuzzer's bytes as choices, and zeros once they run out.
type script []byte

func (s *script) bytes(n int) []byte {
	b := make([]byte, n)
	*s = (*s)[copy(b, *s):]
	return b
}

func (s *script) below(n int) int { return int(s.bytes(1)[0]) % n }

// strays reports, now and then, that something is to be wrong.
func (s *script) strays() bool { return s.below(256) >= 251 }

// number is mostly one of likely, and otherwise an extreme or any at all.
func (s *script) number(likely ...uint64) uint64 {
	switch {
	case !s.strays():
		return likely[s.below(len(likely))]
	case s.below(4) > 0:
		return []uint64{0, 1, 1 << 31, 1 << 32, 1 << 40, math.MaxInt64, 1 << 63, math.MaxUint64}[s.below(8)]
	}
	return binary.LittleEndian.Uint64(s.bytes(8))
}

const regionSize = 8 * kib

func (s *script) size() uint64 { return s.number(0, 8, 16, 24, 100, 1000, 4*kib, regionSize, 100*kib) }

// body is a payload of a size that operations have, or the script's own bytes.
func (s *script) body() []byte {
	if s.below(4) == 0 {
		return s.bytes(s.below(64))
	}
	return make([]byte, min(s.size(), puppetFrame))
}

// A fuzzed is a live rank, and the script that plays its peer.
type fuzzed struct {
	script
	peer    *puppet
	rt      *lci.Runtime
	region  *lci.Region
	signals cq.Counter
	posted  uint64
	// unsent is what the peer's send in pieces lacks.
	unsent uint64
}

// FuzzFrames has a peer send a rank any frames, while the rank posts operations
// towards it. Most frames are nearly right, since the first wrong one ends the
// conversation. The rank must not panic, allocate without bound or hang, and
// each of its operations must end once.
func FuzzFrames(f *testing.F) {
	for seed := range repeats(1000) {
		f.Add(pattern(seed, 600))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		defer time.AfterFunc(patience, func() { panic("the rank hangs\n" + stacks()) }).Stop()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		z := &fuzzed{script: input[:min(len(input), 2*kib)]}
		z.peer = &puppet{bulk: server.Bulk(z.below(3))}
		z.rt = open(t, lci.Config{Network: z.peer, ManualProgress: true, Budget: minBudget, MaxPutMD: 128 * kib, CloseTimeout: 2 * patience})
		z.rt.HandleFunc(0, func(lci.Message) {})
		z.rt.HandleQueue(1, cq.New())
		guarded := make([]byte, 3*regionSize)
		z.region = register(t, z.rt, guarded[regionSize:][:regionSize])

		// Memory is bounded by what the operations ask for, whatever sizes are claimed.
		allowed := uint64(4 * mib)
		for z.rt.Progress(); len(z.script) > 0 && !z.peer.dropped.Load(); z.rt.Progress() {
			allowed += 512 * kib
			switch choice := z.below(8); {
			case choice < 2:
				z.post()
			case choice == 2:
				z.peer.endTransfer(z.below(4) == 0)
			default:
				z.peer.deliver(z.frame())
			}
		}
		z.peer.owner.Lost(1, server.ErrHangUp)
		require.NoError(t, z.rt.ProgressUntil(t.Context(), z.peer.dropped.Load))
		if err := z.rt.Close(); err != nil {
			require.ErrorAs(t, err, new(*lci.PeerError))
		}
		require.Equal(t, z.posted, z.signals.Count())
		require.Zero(t, z.peer.registered, "registrations")
		clear(guarded[regionSize:][:regionSize])
		require.Equal(t, make([]byte, len(guarded)), guarded)
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, allowed)
	})
}

// post has the rank start an operation.
func (z *fuzzed) post() {
	rt, c, tag, queued := z.rt, &z.signals, uint64(z.below(3)), lci.Queued()
	buf := make([]byte, min(z.size(), 100*kib))
	remote := lci.Handle(puppetHandle)
	var result lci.Result
	var err error
	switch z.below(11) {
	case 0:
		result, err = rt.PostSend(1, tag, buf, c, queued)
	case 1:
		result, err = rt.PutMD(1, tag, buf, c, queued)
	case 2:
		result, err = rt.PutMDParts(1, tag, buf, [][]byte{buf, nil}, c, queued)
	case 3:
		result, err = rt.Put(remote, 0, buf, c, queued)
	case 4:
		result, err = rt.Put(remote, 0, buf, c, queued, lci.Notify(tag, []byte("note")))
	case 5:
		result, err = rt.Get(remote, 0, buf, c, queued)
	case 6:
		result, err = rt.FetchAdd(remote, 0, 1, new(uint64), c, queued)
	case 7:
		_, err = rt.PostRecv(1, tag, buf, c)
		result = lci.Posted
	case 8:
		_, err = rt.PostRecv(lci.AnyRank, lci.AnyTag, buf, c, lci.Grow())
		result = lci.Posted
	case 9:
		result, err = lci.Posted, rt.PostCollective(lci.Allreduce(buf, buf, lci.Sum[byte]()), c)
	case 10:
		result, err = lci.Posted, z.region.PostDeregister(c)
	}
	if err == nil && result == lci.Posted {
		z.posted++
	}
}

// frame makes the peer's next frame.
func (z *fuzzed) frame() server.Frame {
	frame := func(kind wire.Kind, arg, tag uint64, body []byte) server.Frame {
		if z.strays() && len(body) > 0 {
			body[z.below(len(body))] ^= z.bytes(1)[0]
		}
		return server.Frame{Peer: 1, Head: wire.Head(kind, uint32(arg)), Tag: tag, Body: body}
	}
	space, tag := z.number(0, 0, 0, 1), z.number(0, 1, 2)
	switch choice := z.below(32); {
	case choice < 4:
		return frame([]wire.Kind{wire.Send, wire.PutB, wire.PutMD, wire.Notify}[choice], space, tag, z.body())
	case choice < 14:
		offer := z.offer()
		return frame(wire.Offered, space, tag, append(offer.Append(nil), offer.Inline...))
	case choice < 15:
		return frame(wire.Cancel, 0, z.number(0, 1, 2, 3), nil)
	case choice < 16:
		return frame(wire.Credit, z.number(0, 1), z.size(), nil)
	case z.strays():
		return frame(wire.Kind(z.below(int(wire.More)+2)), space, tag, z.body())
	case choice >= 27 && (z.unsent == 0) != z.strays():
		z.unsent = z.number(8, 100, regionSize, 2*puppetFrame+1, 70*kib)
		return frame(wire.Begin, space, tag, binary.LittleEndian.AppendUint64(nil, z.unsent))
	case choice >= 27:
		n := min(z.number(z.unsent, z.unsent/2), puppetFrame)
		z.unsent -= min(n, z.unsent)
		return frame(wire.More, 0, 0, make([]byte, n))
	case len(z.peer.pulls) > 0 && choice < 22:
		pull := z.peer.pulls[0]
		if !z.strays() {
			z.peer.pulls[0].Len -= min(pull.Len, puppetFrame)
		}
		if z.peer.pulls[0].Len == 0 || pull.Token {
			z.peer.pulls = z.peer.pulls[1:]
		}
		if pull.Token && !z.strays() {
			return frame(wire.Credit, 0, 0, nil)
		}
		return frame(wire.Data, 0, z.number(pull.Sink), make([]byte, min(z.number(pull.Len), puppetFrame)))
	case len(z.peer.offers) == 0:
		return frame(wire.Send, space, tag, nil)
	}
	return frame(z.answer())
}

// answer answers an open offer of the rank's, in a way that suits its kind.
func (z *fuzzed) answer() (kind wire.Kind, arg, tag uint64, body []byte) {
	i := z.below(len(z.peer.offers))
	asked := z.peer.offers[i]
	id, size := z.number(asked.ID), z.number(uint64(asked.Size))
	wantsData := asked.Kind == wire.Get || asked.Kind == wire.Fetch
	choice := z.below(8)
	switch {
	case choice < 3 && asked.Kind == wire.Parts:
		return wire.Offered, 0, id, (&wire.Offer{Kind: wire.Fetch, ID: z.number(0, 1), Arg: z.number(0, 1, 2, 3)}).Append(nil)
	case choice < 4 && asked.Flags&wire.HasBulk != 0 || z.strays():
		pull := wire.Pull{Offset: z.number(0), Len: min(size, z.number(32*kib)), Sink: z.number(0), Token: z.peer.bulk == server.Tokens && z.below(2) == 0}
		return wire.Pulled, 0, id, pull.Append(nil)
	}
	if !z.strays() {
		z.peer.offers = slices.Delete(z.peer.offers, i, i+1)
	}
	switch {
	case choice == 7:
		return wire.Finish, z.number(1, 2, 3, 4, 5, 6, 7), id, z.body()
	case wantsData == z.strays():
		return wire.Finish, 0, id, z.bytes(8)
	case choice < 4 && size <= puppetFrame:
		return wire.Reply, 0, id, withTable(int(size), int(z.size())-8)
	}
	reply := wire.Offer{Kind: wire.Reply, ID: z.number(0, 1), Size: int(size)}
	z.addBulk(&reply)
	return wire.Offered, 0, id, reply.Append(nil)
}

func (z *fuzzed) offer() wire.Offer {
	kinds := []wire.Kind{wire.Send, wire.PutB, wire.PutMD, wire.Notify, wire.Parts, wire.Put, wire.Get, wire.Atomic, wire.Lease, wire.Revoke}
	o := wire.Offer{Kind: kinds[z.below(len(kinds))], ID: z.number(0, 1, 2, 3), Size: int(z.size()), Arg: z.number(0, 1, 2, 8)}
	switch o.Kind {
	case wire.Atomic:
		o.Size, o.Extra = int(z.number(8)), wire.Update{Op: wire.UpdateOp(z.number(0, 1, 2)), Operand: 1}.Append(nil)
	case wire.PutB, wire.Notify:
		o.Size = int(z.number(0, 100, 4*kib))
	case wire.Parts:
		o.Size, o.Arg = int(z.number(8, 100, 4*kib, 100*kib)), z.number(1, 1, 2)
	case wire.Revoke:
		o.Flags, o.Handle = wire.HasHandle, puppetHandle
	}
	if o.Kind >= wire.Put && o.Kind != wire.Revoke {
		o.Flags, o.Handle = wire.HasHandle, wire.Handle(z.region.Handle())
	}
	if z.below(4) == 0 {
		o.Flags |= wire.HasNotify
	}
	mayInline := o.Kind == wire.PutMD || o.Kind == wire.Parts || o.Kind == wire.Put
	if (mayInline && z.below(2) == 0 || z.strays()) && uint(o.Size) <= puppetFrame {
		o.Flags, o.Inline = o.Flags|wire.HasInline, withTable(o.Size, o.Size-8)
	} else {
		z.addBulk(&o)
	}
	return o
}

func (z *fuzzed) addBulk(o *wire.Offer) {
	if z.below(3) == 0 {
		return
	}
	o.Flags |= wire.HasBulk
	o.Bulk = wire.Bulk{Chunk: int(z.number(1000, 64*kib)), Offset: z.number(0)}
	if z.strays() != (z.peer.bulk == server.RMA) {
		o.Bulk.Key = []byte("key")
	}
}

// withTable returns n bytes that start as the table of one part of a size does.
func withTable(n, size int) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(size)), pattern(0, n)...)[:n]
}
