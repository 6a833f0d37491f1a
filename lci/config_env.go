package lci

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/bytesize"
	"github.com/golci/golci/lci/internal/settings"
)

// fill sets the zero fields of c from the environment.
func (c *Config) fill(env *settings.Env) (err error) {
	settings.Fill(env, "LCI_SERVERS", &c.Servers, settings.Text)
	settings.Fill(env, "LCI_NICS", &c.NICs, settings.Text)
	settings.Fill(env, "LCI_RMA", &c.NoRMA, parseOff)
	settings.Fill(env, "LCI_VNI", &c.VNI, settings.Count)
	settings.Fill(env, "LCI_BUDGET", &c.Budget, parseSize[int])
	settings.Fill(env, "LCI_MAX_PUTMD", &c.MaxPutMD, parseSize[int64])
	settings.Fill(env, "LCI_PROGRESS", &c.ManualProgress, parseManual)
	settings.Fill(env, "LCI_OPEN_TIMEOUT", &c.OpenTimeout, settings.Duration)
	settings.Fill(env, "LCI_PEER_TIMEOUT", &c.PeerTimeout, settings.Duration)
	settings.Fill(env, "LCI_CLOSE_TIMEOUT", &c.CloseTimeout, settings.Duration)
	settings.Fill(env, "LCI_ROOT", &c.Root, settings.Text)
	settings.Fill(env, "LCI_SECRET", &c.Secret, settings.Text)
	settings.Fill(env, "LCI_LOG", &c.Logger, parseLogger)
	settings.Fill(env, "LCI_DUMP_SIGNAL", &c.DumpSignal, parseSignal)
	env.Accept("LCI_RANK", "LCI_SIZE")
	var noRank error
	if c.Size == 0 {
		settings.Fill(env, "LCI_RANK", &c.Rank, settings.Count)
		settings.Fill(env, "LCI_SIZE", &c.Size, settings.Count)
		if c.Size > 1 && c.Rank == 0 && !env.Has("LCI_RANK") {
			noRank = errors.New("LCI_SIZE is set, but LCI_RANK is not")
		}
	}
	c.notices, err = env.Finish()
	return errors.Join(err, noRank)
}

var (
	parseOff    = settings.OneOf(map[string]bool{"on": false, "1": false, "true": false, "yes": false, "off": true, "0": true, "false": true, "no": true})
	parseManual = settings.OneOf(map[string]bool{"auto": false, "manual": true})
	parseLevel  = settings.OneOf(map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError, "off": math.MaxInt,
	})
	// Other signals cannot be caught, or mean something to Go or to launchers.
	parseSignalName = settings.OneOf(map[string]os.Signal{
		"usr1": unix.SIGUSR1, "usr2": unix.SIGUSR2, "hup": unix.SIGHUP, "quit": unix.SIGQUIT, "none": nil,
	})
)

func parseSize[T int | int64](s string) (T, error) {
	n, err := bytesize.Parse(s)
	if err == nil && (n == 0 || int64(T(n)) != n) {
		err = errors.New("the size is out of range")
	}
	return T(n), err
}

func parseSignal(s string) (os.Signal, error) {
	return parseSignalName(strings.TrimPrefix(strings.ToLower(s), "sig"))
}

func parseLogger(s string) (*slog.Logger, error) {
	level, err := parseLevel(s)
	return stderrLogger(level), err
}

func stderrLogger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
