package lci_test

import (
	"bytes"
	"cmp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// swapHandles returns the other rank's handle in a job of two.
func swapHandles(t testing.TB, rt *lci.Runtime, r *lci.Region) (theirs lci.Handle) {
	mine := r.Handle()
	accepted(t)(rt.PostSend(1-rt.Rank(), 77, mine[:], nil, lci.Queued()))
	_, err := rt.Recv(t.Context(), 1-rt.Rank(), 77, theirs[:])
	require.NoError(t, err)
	return theirs
}

// eachMemory calls body with a region of Go memory and one of library memory.
func eachMemory(t testing.TB, rt *lci.Runtime, size int, body func(*lci.Region, lci.Handle)) {
	heap, err := rt.Register(make([]byte, size))
	require.NoError(t, err)
	shared, err := rt.Alloc(size)
	require.NoError(t, err)
	for _, r := range []*lci.Region{heap, shared} {
		body(r, swapHandles(t, rt, r))
		require.NoError(t, rt.Barrier(t.Context()))
		require.NoError(t, r.Deregister(t.Context()))
	}
}

func TestPutAndGetWithNotifications(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		wait, notes := lci.Blocking(t.Context()), cq.New()
		rt.HandleQueue(3, notes)
		await := func(text string) {
			st, err := notes.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, []any{cq.Notification, 0, text}, []any{st.Kind, st.Rank, string(st.Data)})
			require.NoError(t, st.Packet.Release())
		}
		eachMemory(t, rt, 2<<20, func(r *lci.Region, h lci.Handle) {
			for i, n := range thresholdSizes() {
				if rt.Rank() == 0 {
					must(t)(rt.Put(h, i, pattern(i, n), nil, wait, lci.Notify(3, []byte("put"))))
					got := make([]byte, n)
					must(t)(rt.Get(h, i, got, nil, wait, lci.Notify(4, nil)))
					require.True(t, bytes.Equal(pattern(i, n), got), "%d bytes", n)
				} else {
					await("put")
					require.True(t, bytes.Equal(pattern(i, n), r.Bytes()[i:][:n]), "%d bytes", n)
					rt.HandleQueue(4, notes)
					await("")
					rt.HandleQueue(4, nil)
				}
				require.NoError(t, rt.Barrier(t.Context()))
			}
		})
		if s := rt.Stats()[0]; rt.Rank() == 0 {
			total := 0
			for _, n := range thresholdSizes() {
				total += 2 * n
			}
			count := uint64(2 * len(thresholdSizes()))
			require.Equal(t, []uint64{count, count, uint64(total), uint64(total)}, []uint64{s.Puts, s.Gets, s.PutBytes, s.GetBytes})
		}
	})
}

func TestAtomicsAgreeWithOneAnother(t *testing.T) {
	const adds = 300
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		wait := lci.Blocking(t.Context())
		eachMemory(t, rt, 64, func(r *lci.Region, h lci.Handle) {
			words, err := lci.Slice[uint64](r.Bytes())
			require.NoError(t, err)
			for range adds {
				accepted(t)(rt.FetchAdd(h, 0, 1, nil, nil, lci.Queued()))
				accepted(t)(rt.FetchAdd(r.Handle(), 0, 1<<16, nil, nil, lci.Queued()))
				atomic.AddUint64(&words[0], 1<<32)
			}
			require.NoError(t, rt.Flush(t.Context()))
			var old [3]uint64
			must(t)(rt.Swap(h, 8, 5, nil, nil, wait))
			must(t)(rt.CompareAndSwap(h, 8, 4, 6, &old[0], nil, wait))
			must(t)(rt.CompareAndSwap(h, 8, 5, 7, &old[1], nil, wait))
			must(t)(rt.Swap(h, 8, 0, &old[2], nil, wait))
			require.Equal(t, [3]uint64{5, 5, 7}, old)
			_, err = rt.FetchAdd(h, 4, 1, nil, nil, wait)
			require.ErrorIs(t, err, lci.ErrRange)
			require.NoError(t, rt.Barrier(t.Context()))
			require.Equal(t, uint64(adds*(1+1<<16+1<<32)), atomic.LoadUint64(&words[0]))
		})
	})
}

func TestRejectedAccessChangesNothing(t *testing.T) {
	const size = 100_000
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		ctx, wait := t.Context(), lci.Blocking(t.Context())
		mem, junk := pattern(1, size+1), pattern(2, size)
		whole, err := rt.Register(mem[1:])
		require.NoError(t, err)
		readOnly, err := rt.RegisterReadOnly(mem[:size]) // overlaps the other
		require.NoError(t, err)
		h, ro := swapHandles(t, rt, whole), swapHandles(t, rt, readOnly)
		refused := func(want error, h lci.Handle, offset int) {
			t.Helper()
			for _, n := range []int{1, size} {
				_, err := rt.Put(h, offset, junk[:n], nil, wait, lci.Notify(1, nil))
				require.ErrorIs(t, err, want)
			}
		}
		got := make([]byte, size)
		for range 4 { // enough for a lease
			must(t)(rt.Get(h, 0, got, nil, wait))
			must(t)(rt.Get(ro, 0, got, nil, wait))
		}
		refused(lci.ErrRange, h, size)
		refused(lci.ErrRange, h, -1)
		refused(lci.ErrReadOnly, ro, 0)
		refused(lci.ErrBadHandle, lci.Handle{}, 0)
		for bit := range 8 * len(h) {
			garbled := ro
			garbled[bit/8] ^= 1 << (bit % 8)
			_, err := rt.Put(garbled, 0, junk[:8], nil, wait)
			require.Error(t, err, "bit %d", bit)
		}
		require.NoError(t, rt.Barrier(ctx))
		require.NoError(t, whole.Deregister(ctx))
		require.ErrorIs(t, whole.Deregister(ctx), lci.ErrBadHandle)
		require.NoError(t, rt.Barrier(ctx))
		refused(lci.ErrBadHandle, h, 0)
		must(t)(rt.Get(ro, 0, got, nil, wait))
		require.NoError(t, rt.Barrier(ctx))
		require.True(t, bytes.Equal(pattern(1, size+1), mem) && bytes.Equal(mem[:size], got))
		_, found, err := rt.TryProbe(lci.AnyRank, lci.AnyTag)
		require.NoError(t, err)
		require.False(t, found)
	})
}

func TestSendsFromLibraryMemory(t *testing.T) {
	onEachNetwork(t, 2, lci.Config{}, func(t testing.TB, rt *lci.Runtime) {
		for round := range 3 { // each maps anew what the last has freed
			r, err := rt.Alloc(4 << 20)
			require.NoError(t, err)
			out, in := r.Bytes()[1:2<<20], r.Bytes()[2<<20:]
			copy(out, pattern(round+10*rt.Rank(), len(out)))
			accepted(t)(rt.PostSend(1-rt.Rank(), 1, out, nil, lci.Queued()))
			st, err := rt.Recv(t.Context(), 1-rt.Rank(), 1, in)
			require.NoError(t, err)
			require.True(t, bytes.Equal(pattern(round+10*st.Rank, len(out)), st.Data))
			require.NoError(t, rt.Flush(t.Context()))
			var gone cq.Counter
			require.NoError(t, r.PostDeregister(&gone))
			require.NoError(t, gone.Wait(t.Context(), 1))
		}
	})
}

// Puts are repeated, since only some of them are tried with streaming stores.
func TestPutWithinOwnRegion(t *testing.T) {
	lcitest.Run(t, 1, func(t testing.TB, rt *lci.Runtime) {
		const n, shift = 64 << 10, 100
		r, err := rt.Alloc(n + shift)
		require.NoError(t, err)
		for i := range 40 {
			from, to := i/20*shift, (1-i/20)*shift
			want := pattern(i, n)
			copy(r.Bytes()[from:], want)
			must(t)(rt.Put(r.Handle(), to, r.Bytes()[from:][:n], nil, lci.Blocking(t.Context())))
			require.True(t, bytes.Equal(want, r.Bytes()[to:][:n]), "put %d", i)
		}
	})
}

// Of two ranks that each complete a put and then read the other's, at least one
// sees it.
func TestCompletedPutPrecedesLaterReads(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs two free cores and plain stores")
	}
	const rounds, apart = 50_000, 128
	for name, flush := range map[string]bool{"get": false, "flush and load": true} {
		t.Run(name, func(t *testing.T) {
			var saw [2][rounds]byte
			var arrived atomic.Int32
			lcitest.Options{Mode: lcitest.OneProcess}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
				ctx, me := t.Context(), rt.Rank()
				if me == 1 { // with equal serial numbers, the two leases would take the slow path
					_, err := rt.Register(make([]byte, 1))
					require.NoError(t, err)
				}
				r, err := rt.Alloc(rounds * apart)
				require.NoError(t, err)
				mem, mine, theirs, one := r.Bytes(), r.Handle(), swapHandles(t, rt, r), []byte{1}
				if rt.Stats()[0].Peers[0].Server != "shm" {
					t.Skip("no memory is mapped")
				}
				for range 3 { // for leases, and since a page fault is a fence
					for _, h := range []lci.Handle{mine, theirs} {
						must(t)(rt.Put(h, 0, make([]byte, len(mem)), nil, lci.Blocking(ctx)))
					}
				}
				require.NoError(t, rt.Barrier(ctx))
				for i := range rounds {
					got := saw[me][i:][:1]
					got[0] = mem[i*apart] // the put has to wait for this line
					arrived.Add(1)
					for spins := 0; arrived.Load() < int32(2*i+2) && spins < 20_000; spins++ {
						continue
					}
					for range i * (1 + 6*me) % 331 { // some rounds are to coincide
					}
					result, err := rt.Put(theirs, i*apart, one, nil)
					if flush {
						err = cmp.Or(err, rt.Flush(ctx))
						got[0] = mem[i*apart]
					} else if result == lci.Done {
						result, err = rt.Get(mine, i*apart, got, nil)
					}
					if result != lci.Done || err != nil {
						must(t)(result, err)
					}
				}
				require.NoError(t, rt.Barrier(ctx))
			})
			for i := range rounds {
				require.NotZero(t, saw[0][i]+saw[1][i], "round %d", i)
			}
		})
	}
}
