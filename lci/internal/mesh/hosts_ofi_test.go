//go:build integration && ofi && cgo && linux

package mesh_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSharedMemoryInsideAndLibfabricBetween(t *testing.T) {
	hosts, where := twoHosts(t, []string{v4}, []string{otherV4}), []int{0, 1, 0, 1}
	ranks := start(t, place(hosts, where...), "LCI_SERVERS=shm,ofi", "LCI_NICS=^eth0", "FI_PROVIDER=tcp")
	talkAll(t, ranks)
	for b := 1; b < len(ranks); b++ {
		require.Equal(t, []string{"shm", "ofi"}[where[b]], ranks[0].ask("server", b))
	}
	require.NotRegexp(t, `192\.0\.2\.|0\.0\.0\.0:\d|\*:\d`, hosts[0].sh("ss -Htan"))
}
