package bootstrap_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/internal/bootstrap"
)

const secret = "a secret of the test's own"

// socketPath is short enough for a socket, which one in t.TempDir may not be.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "root") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// A joining is a Join in the background.
type joining func() (bootstrap.Job, error)

func join(ctx context.Context, t *testing.T, root string, rank, size int) joining {
	var j bootstrap.Job
	var err error
	var wg sync.WaitGroup
	wg.Go(func() {
		j, err = bootstrap.Join(ctx, bootstrap.Options{Rank: rank, Size: size, Root: root, Secret: secret})
	})
	t.Cleanup(func() {
		if wg.Wait(); err == nil {
			assert.NoError(t, j.Close())
		}
	})
	return func() (bootstrap.Job, error) { wg.Wait(); return j, err }
}

func joined(t *testing.T, joinings ...joining) (jobs []bootstrap.Job) {
	for _, wait := range joinings {
		j, err := wait()
		require.NoError(t, err)
		jobs = append(jobs, j)
	}
	return jobs
}

func joinAll(t *testing.T, size int) []bootstrap.Job {
	root := socketPath(t)
	var joinings []joining
	for rank := range size {
		joinings = append(joinings, join(t.Context(), t, root, rank, size))
	}
	return joined(t, joinings...)
}

func each(t *testing.T, jobs []bootstrap.Job, f func(context.Context, bootstrap.Job) error) {
	var wg sync.WaitGroup
	for _, j := range jobs {
		wg.Go(func() { assert.NoError(t, f(t.Context(), j), "rank %d", j.Rank()) })
	}
	wg.Wait()
}

func publish(size int) func(context.Context, bootstrap.Job) error {
	return func(ctx context.Context, j bootstrap.Job) error {
		return errors.Join(j.Put(ctx, "key", valueOf(j.Rank(), size, 0)), j.Fence(ctx))
	}
}

func TestRootOverTCPComesUpLast(t *testing.T) {
	// Until rank 0 is up, its port hangs up on callers, as a proxy's does.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	root := l.Addr().String()
	one := join(t.Context(), t, root, 1, 2)
	conn, err := l.Accept()
	require.NoError(t, err)
	conn.Close()
	l.Close()
	time.Sleep(20 * time.Millisecond)
	each(t, joined(t, join(t.Context(), t, root, 0, 2), one), exchange)
}

func TestRootServesLargeJobOnDemand(t *testing.T) {
	jobs := joinAll(t, 24)
	each(t, jobs, publish(bootstrap.MaxValue))
	before := jobs[1].Operations()
	require.NoError(t, expect(t.Context(), jobs[1], 2, "key", valueOf(2, bootstrap.MaxValue, 0)))
	assert.Equal(t, before+1, jobs[1].Operations())
	each(t, jobs, exchange)
}

func TestValuesOutliveRankZero(t *testing.T) {
	for _, size := range []int{8, bootstrap.MaxValue} { // pushed by the fence, and by Close
		jobs := joinAll(t, 24)
		each(t, jobs, publish(size))
		require.NoError(t, jobs[5].Close())
		require.NoError(t, jobs[0].Close())
		for rank := range jobs {
			assert.NoError(t, expect(t.Context(), jobs[1], rank, "key", valueOf(rank, size, 0)))
		}
		assert.ErrorContains(t, jobs[1].Fence(t.Context()), "rank 0 has left")
	}
}

// awaitRefusal waits until a second process cannot join as rank, which shows
// that one has. It returns the one that got in.
func awaitRefusal(ctx context.Context, t *testing.T, root string, rank, size int) joining {
	twins := [2]joining{join(ctx, t, root, rank, size), join(ctx, t, root, rank, size)}
	ended := make(chan int, 2)
	for i, wait := range twins {
		go func() { _, _ = wait(); ended <- i }()
	}
	refused := <-ended
	_, err := twins[refused]()
	require.ErrorContains(t, err, "another process has joined as rank")
	return twins[1-refused]
}

func TestRootNamesMissingRanks(t *testing.T) {
	root := socketPath(t)
	var cancels [3]context.CancelFunc
	var waits [3]joining
	for rank := range waits {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if cancels[rank] = cancel; rank == 0 {
			waits[0] = join(ctx, t, root, 0, 5)
		} else {
			waits[rank] = awaitRefusal(ctx, t, root, rank, 5)
		}
	}
	cancels[2]()
	_, err := waits[2]()
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "3, 4 did not arrive")
	cancels[0]()
	for _, wait := range waits[:2] {
		_, err = wait()
		assert.ErrorContains(t, err, "3, 4 did not arrive")
	}

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = join(ctx, t, root, 1, 5)()
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "rank 0 did not")
}

func TestRootTurnsOthersAway(t *testing.T) {
	root := socketPath(t)
	zero := join(t.Context(), t, root, 0, 2)
	_, err := bootstrap.Join(t.Context(), bootstrap.Options{Rank: 1, Size: 2, Root: root, Secret: "another"})
	assert.ErrorIs(t, err, auth.ErrSecret)
	_, err = join(t.Context(), t, root, 1, 3)()
	assert.ErrorContains(t, err, "is 3, but rank 0's is 2")
	for i := range 100 { // half are silent
		conn, err := net.Dial("unix", root)
		require.NoError(t, err)
		defer conn.Close()
		_, _ = conn.Write(valueOf(i, i%2*200, 0))
	}
	each(t, joined(t, zero, join(t.Context(), t, root, 1, 2)), exchange)
	_, err = net.Dial("unix", root)
	assert.Error(t, err, "the root still listens")
}

func TestCloseEndsFence(t *testing.T) {
	j := joinAll(t, 2)[1]
	time.AfterFunc(10*time.Millisecond, func() { j.Close() })
	assert.Error(t, j.Fence(t.Context()))
}

func TestNothingReadableOnTheWire(t *testing.T) {
	root, relay := socketPath(t), socketPath(t)
	l, err := net.Listen("unix", relay)
	require.NoError(t, err)
	defer l.Close()
	zero, one := join(t.Context(), t, root, 0, 2), join(t.Context(), t, relay, 1, 2)
	near, err := l.Accept()
	require.NoError(t, err)
	var far net.Conn
	require.Eventually(t, func() bool { far, err = net.Dial("unix", root); return err == nil }, time.Minute, time.Millisecond)
	var up, down bytes.Buffer
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(far, io.TeeReader(near, &up)); far.Close() })
	wg.Go(func() { _, _ = io.Copy(near, io.TeeReader(far, &down)); near.Close() })

	jobs := joined(t, zero, one)
	each(t, jobs, publish(64))
	// The root's connection is cut, as if rank 0 had been killed.
	far.Close()
	wg.Wait()
	assert.NoError(t, expect(t.Context(), jobs[1], 0, "key", valueOf(0, 64, 0)))
	for _, seen := range [][]byte{up.Bytes(), down.Bytes()} {
		assert.Greater(t, len(seen), 128)
		for _, private := range [][]byte{[]byte(secret), valueOf(0, 64, 0)[:8], valueOf(1, 64, 0)[:8]} {
			assert.False(t, bytes.Contains(seen, private))
		}
	}
}
