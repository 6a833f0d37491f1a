package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestProgram(t *testing.T) {
	exampletest.OnEachServer(t, func(t *testing.T) {
		out, err := exampletest.Launch(t, 3)
		require.NoError(t, err)
		require.Equal(t, "hello from rank 0 of 3\nhello from rank 1 of 3\nhello from rank 2 of 3\n", out)
	})
}
