//go:build linux

package faulttest

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// These are from docs/guarantees.md.
const (
	minBudget    = 64 * kib
	maxOffers    = 16384
	bytesAnOffer = 300
)

// A stream is a run of messages that all differ, and take little memory.
type stream struct {
	count, size int
	source      []byte
}

func newStream(seed, count, size int) stream { return stream{count, size, pattern(seed, count+size)} }

func (s stream) message(i int) []byte { return s.source[i:][:s.size] }

// floodFrom returns what a rank sends. Rank 1 passes the limit on offers.
func floodFrom(rank int) stream {
	if rank == 1 {
		return newStream(rank, maxOffers+2000, 512)
	}
	return newStream(rank, 1000, (rank-1)*4*kib+1)
}

func TestSevenFloodOne(t *testing.T) {
	// The flood has 90 MiB of payload. TCP may hold two buffers for each peer.
	const budget, serverBuffers, ranks = 4 * mib, 7 * 2 * 448 * kib, 8
	kinds := []string{"undrained queue", "sends", "no handler"}
	for _, kind := range kinds[:repeats(len(kinds))] {
		t.Run(kind, func(t *testing.T) {
			job{ranks: ranks, config: lci.Config{Budget: budget}}.run(t, func(t testing.TB, rt *lci.Runtime) {
				if rt.Rank() > 0 {
					flood(t, rt, kind == "sends")
					return
				}
				flooded, urgent := cq.New(), cq.New()
				if rt.HandleQueue(tagSurvivors, urgent); kind == "undrained queue" {
					rt.HandleQueue(tagTraffic, flooded)
				}
				var streams [ranks]stream
				for rank := 1; rank < ranks; rank++ {
					streams[rank] = floodFrom(rank)
					require.NoError(t, exchange(tagSurvivors, mib)(t.Context(), rt, rank, lci.Handle{}))
				}
				before := liveHeap()
				require.NoError(t, rt.Barrier(t.Context()))
				require.NoError(t, rt.Barrier(t.Context())) // the flood lies between
				for range 2 * (ranks - 1) {
					_, err := urgent.Wait(t.Context())
					require.NoError(t, err)
				}
				grown, stats := liveHeap()-before, rt.Stats()[0]
				limit := budget + bytesAnOffer*stats.Unmatched + serverBuffers
				t.Logf("%d messages wait in %d KiB of heap, of %d allowed", stats.Unmatched, grown/kib, limit/kib)
				require.Greater(t, stats.Unmatched, maxOffers)
				require.Less(t, grown, limit)

				rt.HandleQueue(tagTraffic, flooded)
				drain(t, rt, streams[:], flooded, kind == "sends")
				require.NoError(t, rt.Barrier(t.Context()))
				require.Zero(t, rt.Stats()[0].HeldBytes)
			})
		})
	}
}

func flood(t testing.TB, rt *lci.Runtime, sends bool) {
	require.NoError(t, exchange(tagSurvivors, mib)(t.Context(), rt, 0, lci.Handle{}))
	require.NoError(t, rt.Barrier(t.Context()))
	s, post := floodFrom(rt.Rank()), rt.PutMD
	if sends {
		post = rt.PostSend
	} else if s.count > maxOffers { // or the urgent messages would wait behind these
		s.count = maxOffers - 2
	}
	postAll := func(from, to int) {
		for i := from; i < to; i++ {
			require.NoError(t, accepted(post(0, tagTraffic, s.message(i), nil, lci.Queued())))
		}
	}
	postAll(0, s.count)
	eventually(t, "the flood to leave", func() bool { return rt.Backlog() <= max(s.count-maxOffers, 0) })
	for _, size := range []int{8, 100 * kib} {
		require.NoError(t, accepted(rt.PutMD(0, tagSurvivors, make([]byte, size), nil, lci.Blocking(t.Context()))))
	}
	postAll(s.count, floodFrom(rt.Rank()).count)
	require.NoError(t, rt.Barrier(t.Context()))
	require.NoError(t, rt.Flush(t.Context()))
	require.NoError(t, rt.Barrier(t.Context()))
}

// drain checks that each rank's stream comes whole and in order.
func drain(t testing.TB, rt *lci.Runtime, streams []stream, q *cq.Queue, sends bool) {
	next := make([]int, len(streams))
	for rank, s := range streams {
		for i := 0; sends && i < s.count; i++ {
			_, err := rt.PostRecv(rank, tagTraffic, make([]byte, s.size), q, lci.WithValue(i))
			require.NoError(t, err)
		}
		for range s.count {
			got, err := q.Wait(t.Context())
			require.NoError(t, errors.Join(err, got.Err))
			i, posted := got.Value.(int) // receives match in order, but may complete in any
			if !posted {
				i = next[got.Rank]
				next[got.Rank]++
			}
			if !bytes.Equal(got.Data, streams[got.Rank].message(i)) {
				t.Fatalf("message %d of rank %d is wrong", i, got.Rank)
			}
		}
	}
}

func TestAllFloodAllAndAnswerFromHandlers(t *testing.T) {
	const ranks, tagAsk, tagAnswer = 4, 0, 1
	count := repeats(1000)
	source := pattern(0, count+100*kib)
	message := func(i int) []byte { return source[i:][:[]int{8, 700, 5 * kib, 8, 40 * kib, 0, 100 * kib}[i%7]] }
	for _, style := range []string{"queued", "blocking"} {
		t.Run(style, func(t *testing.T) {
			job{ranks: ranks, config: lci.Config{Budget: minBudget}}.run(t, func(t testing.TB, rt *lci.Runtime) {
				how := lci.Queued()
				if style == "blocking" {
					how = lci.Blocking(t.Context())
				}
				var next [2][ranks]int
				var handled atomic.Int64
				handler := func(m lci.Message) {
					i := &next[m.Tag][m.Rank]
					if !bytes.Equal(m.Data, message(*i)) {
						t.Errorf("message %d of rank %d with tag %d is wrong", *i, m.Rank, m.Tag)
					}
					if *i++; m.Tag == tagAsk {
						if err := postActive(rt, m.Rank, tagAnswer, m.Data, how); err != nil {
							t.Error(err)
						}
					}
					handled.Add(1)
				}
				rt.HandleFunc(tagAsk, handler)
				rt.HandleFunc(tagAnswer, handler)
				for i := range count {
					for peer := range ranks {
						require.NoError(t, postActive(rt, peer, tagAsk, message(i), how))
					}
				}
				require.NoError(t, rt.ProgressUntil(t.Context(), func() bool { return handled.Load() == int64(2*ranks*count) }))
				require.NoError(t, rt.Flush(t.Context()))
				require.NoError(t, rt.Barrier(t.Context()))
				requireNoPackets(t, rt)
			})
		})
	}
}

// postActive sends data by PutB if it fits, and otherwise by PutMD.
func postActive(rt *lci.Runtime, dst int, tag uint64, data []byte, how lci.Option) error {
	packet, err := rt.Packet(len(data))
	if err != nil {
		return accepted(rt.PutMD(dst, tag, data, nil, how))
	}
	copy(packet.Bytes(), data)
	return accepted(rt.PutB(dst, tag, packet, nil, how))
}

func TestRefusedPutMDIsTheSendersError(t *testing.T) {
	const limit, unlucky = mib, 13
	allocator := func(_ int, _ uint64, size int) ([]byte, error) {
		if size == unlucky {
			return nil, errors.New("not that size")
		}
		return make([]byte, size), nil
	}
	job{ranks: 2, config: lci.Config{MaxPutMD: limit, Allocator: allocator}}.run(t, func(t testing.TB, rt *lci.Runtime) {
		arrived := cq.New()
		rt.HandleQueue(tagTraffic, arrived)
		send := func(size int) error {
			return accepted(rt.PutMD(1-rt.Rank(), tagTraffic, make([]byte, size), nil, lci.Blocking(t.Context())))
		}
		for size, cause := range map[int]string{limit + 1: "LCI_MAX_PUTMD", unlucky: "not that size"} {
			err := send(size)
			require.ErrorIs(t, err, lci.ErrRefused)
			require.ErrorContains(t, err, cause)
		}
		require.NoError(t, send(limit))
		s, err := arrived.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, limit, len(s.Data))
	})
}
