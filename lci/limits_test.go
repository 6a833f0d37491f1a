package lci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/internal/proto"
)

// The public constants are written out, so that their documentation shows them.
func TestConstantsAreTheProtocols(t *testing.T) {
	require.Equal(t, proto.AnyRank, lci.AnyRank)
	require.Equal(t, proto.AnyTag, lci.AnyTag)
	require.Equal(t, proto.MaxNotify, lci.MaxNotify)
	require.Equal(t, proto.MaxParts, lci.MaxParts)
}
