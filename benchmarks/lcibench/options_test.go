package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadCommandLines(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "name a workload first",
		"-json pingpong":                   "name a workload first",
		"pong":                             `unknown workload "pong"`,
		"pingpong 8":                       `unexpected argument "8"`,
		"pingpong -size 8":                 "not defined: -size",
		"pingpong -sizes 8,,9":             "is not a number",
		"pingpong -sizes -1":               "is negative",
		"pingpong -sizes 2T":               "is above 1 TiB",
		"pingpong -op recv":                "must be one of send, putb, putmd, put, get",
		"pingpong -mem stack":              "must be one of heap, shared",
		"pingpong -time -1s":               "-time must not be negative",
		"pingpong -n 3":                    "pingpong takes 2 ranks",
		"pingpong -both":                   "-both does not apply to pingpong",
		"pingpong -json -benchstat":        "choose one",
		"pingpong -offset 4096":            "from 0 to 4095",
		"pingpong -typed -offset 3":        "would misalign",
		"pingpong -conn tcp -op put":       "-op does not apply to -conn",
		"stream -op put -post batch":       "-post batch takes send, putb or putmd",
		"stream -both -post blocking":      "would wait for each other",
		"allreduce -sizes 12":              "whole number of 8-byte elements",
		"barrier -n 0":                     "at least 1",
		"incast -n 1":                      "at least 2 ranks",
		"incast -op putb -device-each":     "use -completion queue",
		"goroutines -goroutines 0":         `"0" is not a number from 1`,
		"goroutines -exclusive":            "one device for one goroutine",
		"stream -op putb -sizes 64K,65537": "limit is 65536 bytes",
	} {
		_, err := parseOptions(strings.Fields(args))
		assert.ErrorContains(t, err, want, args)
	}
}

func TestDefaultsAreValid(t *testing.T) {
	for _, w := range workloads {
		o, err := parseOptions([]string{w.name})
		require.NoError(t, err)
		assert.NoError(t, o.checkRanks(w.ranks))
		for name := range strings.FieldsSeq(commonFlags + " " + w.flags) {
			assert.NotNil(t, o.flags().Lookup(name), name)
		}
	}
	o, err := parseOptions([]string{"stream", "-op=putb"})
	require.NoError(t, err)
	assert.Equal(t, []int{8, 64, 512, 4 << 10, 32 << 10}, o.sizes)
}
