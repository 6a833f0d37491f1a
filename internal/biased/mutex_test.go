package biased

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	seating = true
	os.Exit(m.Run())
}

func TestWithoutSeats(t *testing.T) {
	seating = false
	defer func() { seating = true }()
	var m Mutex
	for range 4 * streak {
		m.Lock()
		require.False(t, m.TryLock())
		m.Unlock()
	}
	require.True(t, m.TryLock())
	require.Nil(t, m.open.Load())
}

// earn locks m until the caller's processor has the seat.
func earn(t *testing.T, m *Mutex) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); m.open.Load() == nil || m.Away(); {
		require.True(t, time.Now().Before(deadline), "no seat is given")
		calmAt.Store(0)
		for range streak {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the count is the point
		}
	}
}

// seated returns with m locked through its seat.
func seated(t *testing.T, m *Mutex) {
	t.Helper()
	for {
		earn(t, m)
		if m.Lock(); !m.ordinary {
			return
		}
		m.Unlock()
	}
}

func TestHolderOfTheSeatExcludesOthers(t *testing.T) {
	for _, processors := range []int{1, 2} {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
		var m Mutex
		seated(t, &m)
		require.False(t, m.TryLock())

		value, got := 1, make(chan int)
		go func() {
			m.Lock()
			defer m.Unlock()
			got <- value
		}()
		for m.open.Load() != nil {
			runtime.Gosched()
		}
		time.Sleep(time.Millisecond) // the evictor may go to sleep
		require.False(t, m.TryLock())
		value = 2
		go m.Unlock()
		require.Equal(t, 2, <-got)
	}
}

// Goroutines take the seat from one another as fast as they can earn it.
func TestExclusionUnderEviction(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const workers, evictions = 4, 3000
	var m Mutex
	earn(t, &m)
	var total, seats int
	var counts [workers]int
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for over := false; !over; {
				for i := range 2*streak + w {
					if i%2 == 0 || !m.TryLock() {
						m.Lock()
					}
					before := total
					if counts[w]++; counts[w]%1021 == 0 {
						runtime.Gosched()
					}
					total = before + 1
					if m.ordinary && m.runs == 1 { // it is worth a seat at once
						m.runs = streak
						calmAt.Store(0)
						seats++
					}
					over = seats >= evictions
					m.Unlock()
				}
				runtime.Gosched()
			}
		})
	}
	wg.Wait()
	require.Equal(t, counts[0]+counts[1]+counts[2]+counts[3], total)
}

func TestNoSeatSoonAfterAnEviction(t *testing.T) {
	var m Mutex
	earn(t, new(Mutex))
	defer calmAt.Store(0)
	calmAt.Store(int64(time.Since(start) + time.Hour))
	for range 4 * streak {
		m.Lock()
		require.True(t, m.ordinary)
		m.Unlock()
	}
}

// The seat's user has found it open, but its store shows only with the barrier.
func TestEvictorSeesAStoreThatWasLate(t *testing.T) {
	var m Mutex
	earn(t, &m)
	s, drained := m.seat, make(chan bool, 1)
	defer func() { drain = barrier }()
	drain = func() {
		s.taken.Store(1)
		drained <- m.open.Load() == nil
	}
	var entered atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		m.lockSlow()
		entered.Store(true)
	})
	time.Sleep(10 * time.Millisecond)
	require.False(t, entered.Load(), "the evictor did not wait")
	require.True(t, <-drained, "the seat was still open at the barrier")
	m.Unlock()
	wg.Wait()
}

// Of two goroutines that each store and then load the other's word, at least one
// sees it, although only one of them pays for that.
func TestBarrierFencesOtherThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs two free cores and plain stores")
	}
	earn(t, new(Mutex))
	const rounds = 20000
	var words [2][rounds]struct {
		atomic.Uint64
		_ [120]byte
	}
	var saw [2][rounds]uint64
	var arrived atomic.Int32
	var wg sync.WaitGroup
	for me := range 2 {
		for i := range rounds { // a page fault is a fence
			words[me][i].Store(0)
		}
		wg.Go(func() {
			for i := range rounds {
				words[1-me][i].Load() // the store has to wait for this line
				arrived.Add(1)
				for spins := 0; arrived.Load() < int32(2*i+2) && spins < 20000; spins++ {
					continue
				}
				for range i * (1 + 6*me) % 331 { // some rounds are to coincide
				}
				if store(&words[me][i].Uint64, 1); me == 0 {
					barrier()
				}
				saw[me][i] = words[1-me][i].Load()
			}
		})
	}
	wg.Wait()
	for i := range rounds {
		require.NotZero(t, saw[0][i]+saw[1][i], "round %d", i)
	}
}
