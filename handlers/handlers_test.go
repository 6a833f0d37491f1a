package handlers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/pool"
)

func TestTable(t *testing.T) {
	var table handlers.Table
	require.True(t, table.Lookup(7).IsZero())
	q := cq.New()
	table.Set(7, handlers.Route{Queue: q})
	require.Same(t, q, table.Lookup(7).Queue)
	require.True(t, table.Lookup(8).IsZero())
	table.Set(7, handlers.Route{})
	require.True(t, table.Lookup(7).IsZero())
}

func TestKeepTakesThePacketOnce(t *testing.T) {
	var p pool.Pool
	packet, _ := p.Get(4)
	m := handlers.Message{Packet: packet}
	kept := m.Keep()
	require.Zero(t, m.Keep())
	require.Error(t, packet.Release())
	require.NoError(t, kept.Release())
}
