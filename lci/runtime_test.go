package lci_test

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/launch"
	"github.com/golci/golci/lci"
)

// launched runs the calling test as a job of three ranks and returns how it
// ended, unless this process is one of those: then it calls rank.
func launched(t *testing.T, rank func(ctx context.Context)) (output string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if launch.Launched() {
		rank(ctx)
		t.SkipNow() // the launching process checks the outcome
	}
	self, err := os.Executable()
	require.NoError(t, err)
	var stdout, stderr bytes.Buffer
	err = launch.Run(ctx, launch.Job{Ranks: 3, Command: []string{self, "-test.run=^" + t.Name() + "$"}, Stdout: &stdout, Stderr: &stderr})
	return stdout.String() + stderr.String(), err
}

func TestRuntimesOpenAgainAndSideBySide(t *testing.T) {
	output, err := launched(t, func(ctx context.Context) {
		for range 3 {
			var pair [2]*lci.Runtime
			for i := range pair {
				rt, err := lci.Open(ctx)
				require.NoError(t, err)
				pair[i] = rt
				accepted(t)(rt.PostSend((rt.Rank()+1)%3, 0, []byte{byte(i)}, nil))
			}
			for _, i := range []int{1, 0} {
				st, err := pair[i].Recv(ctx, lci.AnyRank, lci.AnyTag, make([]byte, 1))
				require.NoError(t, err)
				require.Equal(t, []byte{byte(i)}, st.Data)
				require.NoError(t, pair[i].Close())
				require.ErrorIs(t, pair[i].Close(), lci.ErrClosed)
			}
		}
	})
	require.NoError(t, err, output)
}

func TestAbortEndsTheJobWithItsStatus(t *testing.T) {
	output, err := launched(t, func(ctx context.Context) {
		rt, err := lci.Open(ctx)
		require.NoError(t, err)
		if rt.Rank() == 1 {
			rt.Abort(42, "out of cheese")
		}
		<-ctx.Done()
	})
	require.Equal(t, 42, launch.Status(err), output)
	require.Contains(t, output, "rank 1 aborts the job with status 42: out of cheese")
}
