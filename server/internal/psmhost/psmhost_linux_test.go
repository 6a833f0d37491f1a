package psmhost

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/dl/dltest"
)

func TestUsesHFI(t *testing.T) {
	for _, c := range []struct {
		devices       string
		oneHost, want bool
	}{
		{"", false, true},
		{"", true, false},
		{"self,shm", false, false},
		{"self,HFI", true, true},
		{"ips", true, true},
	} {
		t.Setenv("PSM2_DEVICES", c.devices)
		require.Equal(t, c.want, UsesHFI(c.oneHost), "%+v", c)
	}
}

func TestOpenNamesEachEndpointAndRestoresTheEnvironment(t *testing.T) {
	t.Setenv("PSM2_DEVICES", "")
	t.Setenv("MPI_LOCALRANKID", "3")
	before, names := os.Environ(), map[string]bool{"3": true}
	for range 50 {
		release, err := Open(true, func() error {
			require.Equal(t, "1", os.Getenv("PSM2_MULTI_EP"))
			names[os.Getenv("MPI_LOCALRANKID")] = true
			return nil
		})
		require.NoError(t, err)
		defer release()
	}
	require.Len(t, names, 51)
	_, err := Open(true, func() error { return errors.ErrUnsupported })
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ElementsMatch(t, before, os.Environ())
}

func TestUnmapLeavesOtherEndpoints(t *testing.T) {
	dir := t.TempDir()
	mapQueues := func(id uint64) (path string) {
		path = filepath.Join(dir, fmt.Sprintf("psm2_shm.%d%016x0", os.Getuid(), id))
		f, err := os.Create(path)
		require.NoError(t, err)
		defer f.Close()
		_, err = unix.MmapPtr(int(f.Fd()), 0, nil, 4096, unix.PROT_READ, unix.MAP_SHARED)
		require.NoError(t, err)
		return path
	}
	first, second := mapQueues(1), mapQueues(2)
	require.NoError(t, Unmap([]uint64{1}))
	require.False(t, dltest.Loaded(t, first))
	require.True(t, dltest.Loaded(t, second))
	require.NoError(t, Unmap([]uint64{2}))
}
