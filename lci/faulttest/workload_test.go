//go:build linux

package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// workload checks each kind of operation, small and large, around the ring of
// ranks. Jobs with different seeds move different bytes.
func workload(ctx context.Context, rt *lci.Runtime, seed int) error {
	for _, size := range []int{8, 20 * kib, 2*mib + 3} {
		data := func(rank int) []byte { return pattern(seed+rank, size) }
		if err := passMessages(ctx, rt, data); err != nil {
			return fmt.Errorf("messages of %d bytes: %w", size, err)
		}
		for _, makeRegion := range []func() (*lci.Region, error){
			func() (*lci.Region, error) { return rt.Register(make([]byte, size)) },
			func() (*lci.Region, error) { return rt.Alloc(size) },
		} {
			region, err := makeRegion()
			if err == nil {
				err = accessRegions(ctx, rt, region, data)
			}
			if err != nil {
				return fmt.Errorf("a region of %d bytes: %w", size, err)
			}
		}
	}
	return nil
}

func neighbours(rt *lci.Runtime) (left, right int) {
	return (rt.Rank() + rt.Size() - 1) % rt.Size(), (rt.Rank() + 1) % rt.Size()
}

var errCorrupt = errors.New("the data is wrong")

func passMessages(ctx context.Context, rt *lci.Runtime, data func(rank int) []byte) error {
	const tag = 1 << 32
	left, right := neighbours(rt)
	mine, want := data(rt.Rank()), data(left)
	arrived := cq.New()
	rt.HandleQueue(tag, arrived)
	_, err := rt.PostRecv(left, tag, make([]byte, len(want)), arrived)
	if err := errors.Join(err, rt.Barrier(ctx)); err != nil {
		return err
	}
	if err := errors.Join(rt.Send(ctx, right, tag, mine), accepted(rt.PutMD(right, tag, mine, nil, lci.Blocking(ctx)))); err != nil {
		return err
	}
	for range 2 {
		s, err := arrived.Wait(ctx)
		if err = errors.Join(err, s.Err); err != nil {
			return err
		}
		if !bytes.Equal(s.Data, want) {
			return fmt.Errorf("%v: %w", s.Kind, errCorrupt)
		}
	}
	return nil
}

func accessRegions(ctx context.Context, rt *lci.Runtime, region *lci.Region, data func(rank int) []byte) error {
	left, right := neighbours(rt)
	handles := make([]lci.Handle, rt.Size())
	if err := rt.Do(ctx, lci.Allgather(handles, []lci.Handle{region.Handle()})); err != nil {
		return err
	}
	mine := data(rt.Rank())
	for range 3 { // the last is leased
		back := make([]byte, len(mine))
		err := errors.Join(
			accepted(rt.Put(handles[right], 0, mine, nil, lci.Blocking(ctx))),
			accepted(rt.Get(handles[right], 0, back, nil, lci.Blocking(ctx))))
		if err != nil {
			return err
		}
		if !bytes.Equal(back, mine) {
			return fmt.Errorf("get: %w", errCorrupt)
		}
	}
	if err := rt.Barrier(ctx); err != nil {
		return err
	}
	// Stats takes the device's lock, which orders this read after the puts for
	// the race detector.
	if rt.Stats(); !bytes.Equal(region.Bytes(), data(left)) {
		return fmt.Errorf("put: %w", errCorrupt)
	}
	return region.Deregister(ctx)
}
