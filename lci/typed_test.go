package lci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
)

func TestSingleValues(t *testing.T) {
	type header struct{ Step, Size uint64 }
	want := header{1, 2}
	unaligned := append([]byte{0}, lci.BytesOf(&want)...)[1:]
	got, err := lci.FromBytes[header](unaligned)
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Zero(t, testing.AllocsPerRun(10, func() { got, _ = lci.FromBytes[header](unaligned) }))

	for _, n := range []int{0, 15, 32} {
		_, err := lci.FromBytes[header](make([]byte, n))
		require.ErrorIs(t, err, lci.ErrInvalid)
	}
	clear(lci.BytesOf(&want))
	require.Zero(t, want)
	require.Panics(t, func() { lci.BytesOf(new(string)) })
}
