package pool_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/pool"
)

func TestSizes(t *testing.T) {
	var p pool.Pool
	for _, size := range []int{0, 1, 64, 65, 4096, 4097, pool.MaxSize} {
		k, err := p.Get(size)
		require.NoError(t, err)
		require.NotNil(t, k.Bytes())
		require.Len(t, k.Bytes(), size)
		require.LessOrEqual(t, cap(k.Bytes()), max(2*size-1, 64))
		require.Equal(t, 1, p.InUse())
		require.NoError(t, k.Release())
	}
	for _, size := range []int{-1, pool.MaxSize + 1} {
		_, err := p.Get(size)
		require.ErrorContains(t, err, "65536")
	}
	require.Zero(t, p.InUse())
}

func TestStalePacketCannotTouchItsSuccessor(t *testing.T) {
	var p pool.Pool
	old, _ := p.Get(8)
	first := &old.Bytes()[0]
	require.NoError(t, old.Release())
	fresh, _ := p.Get(8)
	require.Same(t, first, &fresh.Bytes()[0])

	require.ErrorIs(t, old.Release(), pool.ErrNotOwned)
	require.ErrorIs(t, old.Resize(1), pool.ErrNotOwned)
	require.Nil(t, old.Bytes())
	require.Zero(t, old.Move())
	require.NoError(t, pool.Packet{}.Release())

	moved := fresh.Move()
	require.Nil(t, fresh.Bytes())
	require.Error(t, moved.Resize(65))
	require.NoError(t, moved.Resize(3))
	require.Len(t, moved.Bytes(), 3)
	require.Equal(t, 1, p.InUse())
}
