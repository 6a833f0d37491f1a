package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/lci"
)

func TestText(t *testing.T) {
	t.Setenv("LCI_SERVERS", "tcp")
	t.Setenv("LCI_UNHEARD_OF", "1")
	var out bytes.Buffer
	require.NoError(t, run(&out, false))
	for _, line := range []string{`\* none +`, `\* tcp +`, `  shm +excluded by LCI_SERVERS`, `\* lo0? +carries tcp`, `Note: LCI_UNHEARD_OF`} {
		require.Regexp(t, line, out.String())
	}
}

func TestJSON(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, run(&out, true))
	var got lci.Survey
	require.NoError(t, json.Unmarshal(out.Bytes(), &got))
	want, err := lci.Config{}.Survey()
	require.NoError(t, err)
	require.Equal(t, want.OneHost.Servers, got.OneHost.Servers)
	require.Equal(t, want.Launchers, got.Launchers)
	require.NotEmpty(t, got.NICs)
}

func TestNothingLeft(t *testing.T) {
	t.Setenv("LCI_SERVERS", "^*")
	var out bytes.Buffer
	require.ErrorContains(t, run(&out, false), "no job can open")
	require.Contains(t, out.String(), "tcp: excluded by LCI_SERVERS")
}
