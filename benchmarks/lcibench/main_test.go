package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/pool"
)

const (
	// asCommand makes the test binary lcibench.
	asCommand = "LCIBENCH_TEST_COMMAND"
	// oddRank names a rank that sends and expects other bytes than the rest.
	oddRank = "LCIBENCH_TEST_ODD_RANK"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) == "" {
		os.Exit(m.Run())
	}
	if rank := os.Getenv(oddRank); rank != "" && rank == os.Getenv("PMI_RANK") {
		os.Args = append(os.Args, "-seed=1")
	}
	main()
}

// lcibench runs the command with the words of args.
func lcibench(t *testing.T, args string, env ...string) (stdout, stderr string, status int) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exectest.Command(t, append([]string{self}, strings.Fields(args)...)...)
	// The race detector would sleep for a second as each process ends.
	cmd.Env = append(append(cmd.Env, asCommand+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	status = cmd.Status()
	return cmd.Out.String(), cmd.Errs.String(), status
}

// results runs a command that must succeed.
func results(t *testing.T, args string, env ...string) (all []result) {
	stdout, stderr, status := lcibench(t, args+" -json", env...)
	require.Zero(t, status, stderr)
	for line := range strings.Lines(stdout) {
		var r result
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		assert.Positive(t, r.NsPerOp)
		all = append(all, r)
	}
	return all
}

// verify checks that each command passes -verify, with a result for each trial.
func verify(t *testing.T, commands []string, env ...string) {
	for _, args := range commands {
		name, _, _ := strings.Cut(args, " -sizes")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, err := parseOptions(strings.Fields(args))
			require.NoError(t, err)
			assert.Len(t, results(t, args+" -verify -time=0 -unbound", env...), len(o.sizes)*len(o.goroutines))
		})
	}
}

// around returns a -sizes flag with the sizes on both sides of each threshold,
// up to limit.
func around(limit int, thresholds ...int) string {
	sizes := " -sizes=0,1,8"
	for _, threshold := range thresholds {
		for size := threshold - 1; size <= min(threshold+1, limit); size++ {
			sizes += fmt.Sprint(",", size)
		}
	}
	return sizes
}

func TestVerifyAroundThresholds(t *testing.T) {
	const k = 1 << 10
	var commands, local []string
	for _, op := range []string{"send", "putb", "putmd", "put", "get"} {
		limit := math.MaxInt
		if op == "putb" {
			limit = pool.MaxSize
		}
		commands = append(commands, "pingpong -op="+op+around(limit, k, 2*k, 4*k, 16*k, 32*k, 48*k, 64*k, 192*k, 384*k, k*k))
		local = append(local, "stream -op="+op+around(limit, k, 4*k, 16*k))
		if op != "putb" {
			commands = append(commands, "stream -both -op="+op+" -sizes=8,4097,65537")
			local = append(local, "pingpong -mem=shared -op="+op+around(limit, k, 4*k, 16*k, 64*k))
		}
	}
	local = append(local, "pingpong -sizes=8M,8388609", "stream -sizes=32K,32769,64K,65537", "stream -mem=shared -sizes=8,65537")
	t.Run("default", func(t *testing.T) { verify(t, append(local, commands...)) })
	t.Run("tcp", func(t *testing.T) { verify(t, commands, "LCI_SERVERS=tcp") })
}

func TestVerifyInterfaces(t *testing.T) {
	const sizes = " -sizes=8,17000"
	commands := []string{"match -sizes=0,8,5000", "atomic", "atomic -mem=shared -exclusive", "barrier -n=3", "barrier -completion=queue", "startup -n=3"}
	for _, completion := range []string{"queue", "sync", "handler", "channel"} {
		commands = append(commands, "stream -completion="+completion+sizes, "stream -exclusive -completion="+completion+sizes)
	}
	for _, args := range []string{
		"stream -exclusive", "stream -exclusive -op=putb", "stream -exclusive -op=putmd -completion=queue", "stream -exclusive -op=get",
		"stream -post=batch", "stream -post=batch -op=putb", "stream -post=batch -op=putmd",
		"stream -post=blocking", "stream -post=blocking -op=put", "stream -op=putb -completion=queue",
		"stream -both -op=putb",
		"stream -typed", "stream -offset=3", "stream -op=put -mem=shared -offset=3", "stream -conn=tcp",
		"pingpong -exclusive", "pingpong -completion=channel", "pingpong -op=put -completion=queue",
		"pingpong -idle=2", "pingpong -conn=unix", "pingpong -gc",
		"incast -n=3", "incast -n=3 -op=putb -goroutines=2", "incast -n=2 -goroutines=3 -device-each",
		"goroutines -goroutines=1,100", "goroutines -goroutines=2,4 -device-each",
		"allreduce -n=1", "allreduce -completion=counter", "allreduce -mem=shared -exclusive",
	} {
		commands = append(commands, args+sizes)
	}
	for _, w := range collectives[1:] {
		commands = append(commands, w.name+" -n=3 -sizes=0,8,40000")
	}
	verify(t, commands)
}

func TestVerifyDetectsWrongBytes(t *testing.T) {
	for _, args := range []string{
		"pingpong", "pingpong -op=put", "pingpong -op=get", "pingpong -conn=tcp",
		"stream", "stream -op=putb", "stream -op=putmd -completion=queue", "stream -op=put", "stream -op=get",
		"match", "incast", "goroutines -goroutines=4", "atomic", "allreduce", "alltoall", "broadcast",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			stdout, stderr, status := lcibench(t, args+" -verify -time=0 -unbound", oddRank+"=1")
			assert.Equal(t, 1, status)
			assert.Contains(t, stderr, "mismatch")
			assert.Empty(t, stdout)
		})
	}
}

// TestWithoutVerify runs the rounds that -verify replaces.
func TestWithoutVerify(t *testing.T) {
	for _, args := range []string{
		"stream", "stream -op=putmd", "stream -op=put", "stream -op=get -both", "match", "incast", "allreduce",
		"pingpong -touch", "stream -op=putb -touch", "stream -op=get -touch", "alltoall -touch",
	} {
		assert.Len(t, results(t, args+" -sizes=0,104,17000 -time=0 -unbound"), 3, args)
	}
}

func TestResult(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu")
	all := results(t, "stream -op=putmd -sizes=4K -time=15ms -cpuprofile="+profile, "LCI_SERVERS=tcp")
	require.Len(t, all, 1)
	r := all[0]
	assert.Equal(t, result{"stream", 4096, "tcp", 2, 1, []string{"op=putmd"}, r.measurement}, r)
	assert.Len(t, r.Samples, samples)
	assert.Contains(t, r.Samples, r.NsPerOp)
	assert.True(t, 0 < r.P50 && r.P50 <= r.P99 && r.P99 <= r.Max, r)
	assert.GreaterOrEqual(t, r.AllocsPerOp, 0.9, "the target allocates each message")
	assert.FileExists(t, profile+".0")
	assert.FileExists(t, profile+".1")
}

func TestFormats(t *testing.T) {
	stdout, _, _ := lcibench(t, "pingpong -sizes=8,1K -time=0")
	assert.Regexp(t, `^pingpong, 2 ranks, over \w+\n +size +ns/op .*\n +8 B( +[\d.]+){5}\n +1 KiB .*\n$`, stdout)
	stdout, _, _ = lcibench(t, "stream -op=putb -sizes=8 -time=0 -benchstat")
	assert.Regexp(t, `\n(BenchmarkStream/op=putb/server=\w+/ranks=2/size=8\t64\t[\d.]+ ns/op\t.*\n){3}$`, stdout)
}

func TestExitStatus(t *testing.T) {
	_, stderr, status := lcibench(t, "stream -op=putb -sizes=65537")
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr, "too large for putb, whose limit is 65536 bytes")
	stdout, _, status := lcibench(t, "-h")
	assert.Zero(t, status)
	assert.Contains(t, stdout, "reducescatter")
}
