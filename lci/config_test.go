package lci

import (
	"bytes"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
)

func TestConfigDefaults(t *testing.T) {
	c, err := Config{}.resolveIn([]string{"LCI_BUDGET=", "LCI_SERVERS= \r", "PATH=/bin"})
	require.NoError(t, err)
	require.Equal(t, 64<<20, c.Budget)
	require.Positive(t, c.MaxPutMD)
	require.Equal(t, 30*time.Second, c.CloseTimeout)
	require.False(t, c.Logger.Enabled(t.Context(), slog.LevelError))
	require.Nil(t, c.DumpSignal)
	require.Empty(t, c.notices)
}

// everySetting sets each variable, as sloppily as is allowed.
var everySetting = []string{
	"LCI_SERVERS= ^TCP\r", "LCI_NICS=eth0, MLX5_*", "LCI_RMA=Off", "LCI_VNI=1", "LCI_BUDGET= 128 kb\r\n", "lci_max_putmd=1.5GiB",
	"LCI_PROGRESS=MANUAL", "LCI_OPEN_TIMEOUT=1M", "LCI_PEER_TIMEOUT=5 s", "LCI_CLOSE_TIMEOUT=250ms",
	"LCI_ROOT=node0:7000\r", "LCI_RANK=2", "LCI_SIZE= 3", "LCI_SECRET=Open Sesame\r", "LCI_LOG=Info", "LCI_DUMP_SIGNAL=sigUSR1",
}

func TestConfigFromEnvironment(t *testing.T) {
	c, err := Config{}.resolveIn(everySetting)
	require.NoError(t, err)
	require.True(t, c.Logger.Enabled(t.Context(), slog.LevelInfo))
	require.False(t, c.Logger.Enabled(t.Context(), slog.LevelDebug))
	require.False(t, c.servers.Allows("tcp"))
	require.True(t, c.nics.Allows("mlx5_1"))
	require.Equal(t, Config{
		Servers: "^TCP", NICs: "eth0, MLX5_*", NoRMA: true, VNI: 1, Budget: 128 << 10, MaxPutMD: 3 << 29, ManualProgress: true,
		OpenTimeout: time.Minute, PeerTimeout: 5 * time.Second, CloseTimeout: 250 * time.Millisecond,
		Root: "node0:7000", Rank: 2, Size: 3, Secret: "Open Sesame", DumpSignal: syscall.SIGUSR1,
		Logger: c.Logger, noticeLog: c.Logger, servers: c.servers, nics: c.nics,
	}, c)
}

func TestConfigCodeComesFirst(t *testing.T) {
	c, err := Config{Servers: "tcp", Budget: 1 << 20, Size: 8}.resolveIn(everySetting)
	require.NoError(t, err)
	require.Equal(t, []any{"tcp", 1 << 20, 0, 8}, []any{c.Servers, c.Budget, c.Rank, c.Size})
}

func TestConfigErrorsNameTheCause(t *testing.T) {
	for variable, want := range map[string]string{
		"LCI_SERVER=tcp":       "LCI_SERVER is not a setting: did you mean LCI_SERVERS?",
		"LCI_PEERTIMOUT=5s":    "did you mean LCI_PEER_TIMEOUT?",
		"LCI_BUGDET=1M":        "did you mean LCI_BUDGET?",
		"LCI_SERVERS=shm,tpc":  "did you mean tcp?",
		"LCI_SERVERS=shm,^tcp": "either allows or excludes",
		"LCI_NICS=eth[":        "LCI_NICS",
		"LCI_BUDGET=63K":       "at least 64 KiB",
		"LCI_BUDGET=0":         "out of range",
		"LCI_BUDGET=1,5M":      "ambiguous",
		"LCI_PEER_TIMEOUT=30":  "with a unit",
		"LCI_PEER_TIMEOUT=1s":  "from 4s",
		"LCI_OPEN_TIMEOUT=-1s": "positive",
		"LCI_PROGRESS=yes":     "auto, manual",
		"LCI_LOG=loud":         "debug, error, info, off, warn",
		"LCI_DUMP_SIGNAL=KILL": "usr1",
		"LCI_RANK=-1":          "whole number",
		"LCI_SIZE=4":           "LCI_RANK is not",
	} {
		_, err := Config{}.resolveIn([]string{variable})
		require.ErrorContains(t, err, want, variable)
	}
	open := func(server.Options) (server.Server, error) { return nil, nil }
	for want, c := range map[string]Config{
		"at least 64 KiB":          {Budget: -1},
		"MaxPutMD is negative":     {MaxPutMD: -1},
		"CloseTimeout is negative": {CloseTimeout: -1},
		`"tcp" is taken`:           {Drivers: []server.Driver{{Name: "tcp", Open: open}}},
		"lower-case":               {Drivers: []server.Driver{{Name: "a,b", Open: open}}},
		"has no Open":              {Drivers: []server.Driver{{Name: "mine"}}},
	} {
		_, err := c.resolveIn(nil)
		require.ErrorContains(t, err, want)
	}
}

func TestConfigReportsAForeignVariableOnce(t *testing.T) {
	t.Cleanup(noticed.Clear)
	t.Setenv("LCI_PACKET_TIMEOUT", "1")
	var log bytes.Buffer
	for range 2 {
		c, err := Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}.resolve()
		require.NoError(t, err)
		network, err := c.join(t.Context())
		require.NoError(t, err)
		require.NoError(t, network.Close())
	}
	require.Equal(t, 1, strings.Count(log.String(), "LCI_PACKET_TIMEOUT is not a setting and is ignored; the nearest is LCI_PEER_TIMEOUT"))
}

func TestConfigOpenTimeoutNamesItself(t *testing.T) {
	c, err := Config{Root: t.TempDir() + "/r", Size: 2, Secret: "s", OpenTimeout: 20 * time.Millisecond}.resolve()
	require.NoError(t, err)
	_, err = c.join(t.Context())
	require.ErrorContains(t, err, "LCI_OPEN_TIMEOUT")
}

func TestConfigIsDocumented(t *testing.T) {
	variables := func(file string) []string {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`LCI_[A-Z_]+`).FindAllString(string(text), -1))))
	}
	require.Equal(t, variables("config_env.go"), variables("config.go"))
	require.Equal(t, variables("config_env.go"), variables("../docs/settings.md"))
}

func FuzzConfig(f *testing.F) {
	f.Add(strings.Join(everySetting, "\x00"))
	f.Fuzz(func(t *testing.T, environ string) {
		c, err := Config{}.resolveIn(strings.Split(environ, "\x00"))
		if err != nil {
			require.ErrorContains(t, err, "LCI_")
			return
		}
		require.GreaterOrEqual(t, c.Budget, minBudget)
		_, err = c.resolveIn(nil)
		require.NoError(t, err)
	})
}
