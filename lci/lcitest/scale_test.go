//go:build integration

package lcitest_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

// TestOpeningIsNotAllToAll holds each rank to one bound at every size.
func TestOpeningIsNotAllToAll(t *testing.T) {
	const most = 8 // 3 of them greet the launcher
	for _, size := range []int{4, 64, 512} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			var log bytes.Buffer
			o := lcitest.Options{Mode: lcitest.Processes, Config: func(int) lci.Config {
				return lci.Config{Logger: slog.New(slog.NewJSONHandler(&log, nil))}
			}}
			o.Run(t, size, func(t testing.TB, rt *lci.Runtime) {
				var opened struct{ Operations int }
				for in := json.NewDecoder(&log); opened.Operations == 0; {
					require.NoError(t, in.Decode(&opened))
				}
				require.LessOrEqual(t, opened.Operations, most)
				if rt.Rank() == size/2 {
					t.Logf("%d launcher operations", opened.Operations)
				}
			})
		})
	}
}
