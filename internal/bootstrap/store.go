package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// A store is the part of a Job that differs between launchers. Its arguments
// have been checked, and close is called once.
type store interface {
	put(ctx context.Context, key string, value []byte) error
	fence(ctx context.Context) error
	get(ctx context.Context, rank int, key string) ([]byte, error)
	operations() int
	abort(status int, reason string)
	close() error
}

var (
	errClosed  = errors.New("the job is closed")
	errNoValue = errors.New("no such value was put before a fence")
)

// maxKey leaves room for a prefix and a suffix in the 32 bytes that Slurm's
// shortest keys have.
const maxKey = 16

// job adds to a store the checks and the wording that all launchers share.
type job struct {
	name       string
	rank, size int
	store      store

	open  context.Context // ends with Close
	close func() error

	keys sync.Map // those that have been put
}

func newJob(name string, rank, size int, s store) *job {
	open, cancel := context.WithCancel(context.Background())
	return &job{name: name, rank: rank, size: size, store: s, open: open, close: sync.OnceValue(func() error {
		cancel()
		return s.close()
	})}
}

func (j *job) Rank() int        { return j.rank }
func (j *job) Size() int        { return j.size }
func (j *job) Launcher() string { return j.name }
func (j *job) Operations() int  { return j.store.operations() }
func (j *job) Close() error     { return j.close() }

func (j *job) Abort(status int, reason string) {
	const maxReason = 256 // escaped, it fits the shortest line of any launcher
	if j.open.Err() == nil {
		j.store.abort(status, reason[:min(len(reason), maxReason)])
	}
}

func (j *job) Put(ctx context.Context, key string, value []byte) error {
	return j.do(ctx, fmt.Sprintf("publishing %q", key), func(ctx context.Context) error {
		if err := checkKey(key); err != nil {
			return err
		}
		if len(value) > MaxValue {
			return fmt.Errorf("the value has %d bytes, and the limit is %d", len(value), MaxValue)
		}
		if _, used := j.keys.LoadOrStore(key, true); used {
			return errors.New("the key has been used")
		}
		return j.store.put(ctx, key, value)
	})
}

func (j *job) Fence(ctx context.Context) error {
	return j.do(ctx, "waiting for all ranks", j.store.fence)
}

func (j *job) Get(ctx context.Context, rank int, key string) (value []byte, err error) {
	err = j.do(ctx, fmt.Sprintf("looking up %q of rank %d", key, rank), func(ctx context.Context) error {
		err := errors.Join(checkKey(key), checkPlace(rank, j.size))
		if err == nil {
			value, err = j.store.get(ctx, rank, key)
		}
		return err
	})
	return value, err
}

// do runs op under a context that Close ends too.
func (j *job) do(ctx context.Context, what string, op func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(j.open, func() { cancel(errClosed) })()
	err := context.Cause(ctx)
	if j.open.Err() != nil {
		err = errClosed
	}
	if err == nil {
		err = op(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s (launcher: %s): %w", what, j.name, err)
	}
	return nil
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKey || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return fmt.Errorf("a key must have from 1 to %d lower-case letters and digits", maxKey)
	}
	return nil
}
