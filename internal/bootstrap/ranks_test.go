package bootstrap_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/golci/golci/internal/bootstrap"
)

// This file is what the ranks run, whichever launcher started them.

const scenarioVar = "BOOTSTRAP_SCENARIO"

var scenarios = map[string]func(context.Context, bootstrap.Options, bootstrap.Job) error{
	"exchange": func(ctx context.Context, _ bootstrap.Options, j bootstrap.Job) error {
		return errors.Join(exchange(ctx, j), signalsWork(), j.Close(), signalsWork())
	},
	"several": several,
	"overlap": overlap,
	"again": func(ctx context.Context, o bootstrap.Options, j bootstrap.Job) error {
		for range 2 {
			err := errors.Join(exchange(ctx, j), j.Close())
			if err != nil {
				return err
			}
			if j, err = bootstrap.Join(ctx, o); err != nil {
				return err
			}
		}
		return errors.Join(j.Fence(ctx), j.Close())
	},
	"straggle": straggle,
	"abort": func(ctx context.Context, _ bootstrap.Options, j bootstrap.Job) error {
		if err := j.Fence(ctx); err != nil {
			return err
		}
		if j.Rank() == 1 {
			j.Abort(42, "out of cheese")
			os.Exit(42)
		}
		<-ctx.Done()
		return errors.New("survived an abort")
	},
	"late": func(ctx context.Context, o bootstrap.Options, j bootstrap.Job) error {
		if err := j.Fence(ctx); err != nil {
			return err
		}
		if j.Rank() != 0 {
			<-ctx.Done()
		}
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		err := j.Fence(brief)
		_, again := bootstrap.Join(ctx, o)
		return errors.Join(err, again)
	},
	"leave": func(ctx context.Context, _ bootstrap.Options, j bootstrap.Job) error {
		if j.Rank() == 1 {
			return nil
		}
		return j.Fence(ctx)
	},
}

func TestMain(m *testing.M) {
	name := os.Getenv(scenarioVar)
	if name == "" {
		goleak.VerifyTestMain(m)
	}
	if err := runRank(name); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // without the race detector's pause
}

func runRank(scenario string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	o := bootstrap.Options{Root: os.Getenv("LCI_ROOT"), Secret: os.Getenv("LCI_SECRET")}
	if o.Root != "" {
		o.Rank, _ = strconv.Atoi(os.Getenv("PMI_RANK"))
		o.Size, _ = strconv.Atoi(os.Getenv("PMI_SIZE"))
	}
	j, err := bootstrap.Join(ctx, o)
	if err != nil {
		return err
	}
	if err := errors.Join(scenarios[scenario](ctx, o, j), j.Close()); err != nil {
		return err
	}
	fmt.Printf("%d of %d by %s\n", j.Rank(), j.Size(), j.Launcher())
	return nil
}

// valueOf returns bytes that differ for each rank, size and salt.
func valueOf(rank, size int, salt byte) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rank), byte(rank >> 8), byte(size), salt}).Read(value)
	return value
}

func expect(ctx context.Context, j bootstrap.Job, rank int, key string, want []byte) error {
	got, err := j.Get(ctx, rank, key)
	if err == nil && !bytes.Equal(got, want) {
		err = fmt.Errorf("key %s of rank %d is %.20x, want %.20x", key, rank, got, want)
	}
	return err
}

// exchange passes values on both sides of the size of a piece, in two rounds.
func exchange(ctx context.Context, j bootstrap.Job) error {
	var errs []error
	for _, sizes := range [][]int{{0, 1, 383, 384}, {766, 767, bootstrap.MaxValue}} {
		for _, size := range sizes {
			errs = append(errs, j.Put(ctx, fmt.Sprint("k", size), valueOf(j.Rank(), size, 0)))
		}
		errs = append(errs, j.Fence(ctx))
		for rank := range j.Size() {
			for _, size := range sizes {
				errs = append(errs, expect(ctx, j, rank, fmt.Sprint("k", size), valueOf(rank, size, 0)))
			}
		}
	}
	if _, err := j.Get(ctx, (j.Rank()+1)%j.Size(), "never"); err == nil || ctx.Err() != nil {
		errs = append(errs, fmt.Errorf("a key that was never put gave the error %w", err))
	}
	return errors.Join(append(errs, j.Fence(ctx))...)
}

// several uses one key in two Jobs, and then outlives the first.
func several(ctx context.Context, o bootstrap.Options, first bootstrap.Job) error {
	second, err := bootstrap.Join(ctx, o)
	if err != nil {
		return err
	}
	rank, next := first.Rank(), (first.Rank()+1)%first.Size()
	return errors.Join(
		first.Put(ctx, "key", valueOf(rank, 9, 1)), second.Put(ctx, "key", valueOf(rank, 9, 2)),
		first.Fence(ctx), second.Fence(ctx),
		expect(ctx, first, next, "key", valueOf(next, 9, 1)), first.Close(),
		expect(ctx, second, next, "key", valueOf(next, 9, 2)), second.Fence(ctx), second.Close())
}

// straggle has rank 1 close its Job when the others are already fencing their
// next. The second time, rank 0 stays connected throughout.
func straggle(ctx context.Context, o bootstrap.Options, j bootstrap.Job) error {
	for _, stays := range []bool{false, j.Rank() == 0} {
		err := exchange(ctx, j)
		if j.Rank() == 1 {
			time.Sleep(200 * time.Millisecond)
		}
		if !stays {
			err = errors.Join(err, j.Close())
		}
		if err != nil {
			return err
		}
		next, err := bootstrap.Join(ctx, o)
		if err = errors.Join(err, j.Close()); err != nil {
			return err
		}
		j = next
	}
	return errors.Join(exchange(ctx, j), j.Close())
}

// overlap has rank 0 look values up during a fence, which the others enter only
// when it has finished and made the file in BOOTSTRAP_FLAG.
func overlap(ctx context.Context, _ bootstrap.Options, j bootstrap.Job) error {
	if err := errors.Join(j.Put(ctx, "key", valueOf(j.Rank(), 9, 0)), j.Fence(ctx)); err != nil {
		return err
	}
	flag := os.Getenv("BOOTSTRAP_FLAG")
	if j.Rank() != 0 {
		for _, err := os.Stat(flag); err != nil && ctx.Err() == nil; _, err = os.Stat(flag) {
			time.Sleep(5 * time.Millisecond)
		}
		return j.Fence(ctx)
	}
	fenced := make(chan error)
	go func() { fenced <- j.Fence(ctx) }()
	var err error
	for start := time.Now(); err == nil && time.Since(start) < 50*time.Millisecond; runtime.Gosched() {
		err = expect(ctx, j, 1, "key", valueOf(1, 9, 0))
	}
	return errors.Join(err, os.WriteFile(flag, nil, 0o600), <-fenced)
}

// signalsWork checks that a launcher's library has left Go's handlers alone.
func signalsWork() (err error) {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGTERM)
	defer signal.Stop(c)
	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		return err
	}
	<-c
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	r.Close()
	if _, err := w.WriteString("SIGPIPE"); !errors.Is(err, syscall.EPIPE) {
		return fmt.Errorf("writing to a broken pipe: %w", err)
	}
	defer func() {
		if recover() != nil {
			err = nil
		}
	}()
	return fmt.Errorf("read %d through a nil pointer", *nowhere)
}

var nowhere *int
