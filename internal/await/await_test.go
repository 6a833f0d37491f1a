package await

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An idleDriver is a device on which nothing happens.
type idleDriver struct {
	claimed atomic.Bool
	parked  atomic.Int32
}

func (d *idleDriver) Claim() bool         { return d.claimed.CompareAndSwap(false, true) }
func (d *idleDriver) Step(Claims) Outcome { return Idle }
func (d *idleDriver) Unclaim()            { d.claimed.Store(false) }
func (d *idleDriver) Parked(delta int32)  { d.parked.Add(delta) }
func (d *idleDriver) Closed() bool        { return false }

// onProcessors runs body with one processor and with several, and checks that
// it leaves no rival counted.
func onProcessors(t *testing.T, body func()) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, n := range []int{1, 4} {
		runtime.GOMAXPROCS(n)
		body()
		for i := range processors {
			require.Zero(t, processors[i].rivals.Load(), "processor %d of %d", i, n)
		}
	}
}

func TestTokenPassesThroughEveryWaiter(t *testing.T) {
	onProcessors(t, func() {
		for _, n := range []int{2, 16, 2 * localTurns} {
			const laps = 20
			var token atomic.Int64
			var wg sync.WaitGroup
			gates, device := make([]Gate, n), new(idleDriver)
			for i := range gates {
				gates[i].Bind(device)
				wg.Go(func() {
					for turn := int64(i); turn < int64(laps*n); turn += int64(n) {
						assert.NoError(t, gates[i].Wait(t.Context(), func() bool { return token.Load() == turn }))
						token.Add(1)
						gates[(i+1)%n].WakeAll()
					}
				})
			}
			wg.Wait()
			require.EqualValues(t, laps*n, token.Load())
			require.Zero(t, device.parked.Load())
		}
	})
}

func TestRivalsAllParkWhenNothingComes(t *testing.T) {
	onProcessors(t, func() {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			devices, gates := make([]idleDriver, 3), make([]Gate, 2*localTurns)
			for i := range gates {
				gates[i].Bind(&devices[i%len(devices)])
				go func() { assert.ErrorIs(t, gates[i].Wait(ctx, func() bool { return false }), context.Canceled) }()
			}
			synctest.Wait()
			for i := range devices {
				assert.EqualValues(t, len(gates)/len(devices), devices[i].parked.Load())
				assert.False(t, devices[i].claimed.Load())
			}
			cancel()
		})
	})
}

func TestSignalKeepsAWakeThatCancellationOvertook(t *testing.T) {
	onProcessors(t, func() {
		s, cancelled := NewSignal(), make(chan struct{})
		close(cancelled)
		require.False(t, s.Wait(cancelled))
		s.Wake()
		require.True(t, s.Wait(nil))
	})
}

func TestMarkingFollowsTheCollector(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var seen atomic.Bool
	var collector sync.WaitGroup
	collector.Go(func() {
		for end := time.Now().Add(time.Minute); !seen.Load() && time.Now().Before(end); {
			runtime.GC()
		}
	})
	assert.Eventually(t, marking, time.Minute, 100*time.Microsecond)
	seen.Store(true)
	collector.Wait()
	assert.Eventually(t, func() bool { return !marking() }, time.Minute, time.Millisecond)
}
