package shm

import (
	"os"
	"strconv"
)

func tune(name string, v int) int {
	if n, err := strconv.Atoi(os.Getenv("T_" + name)); err == nil {
		return n
	}
	return v
}

var (
	TuneHold    = tune("HOLD", 0)
	TuneOwnPoll = tune("OWNPOLL", 0)
	TuneRelax   = tune("RELAX", 1)
	maxBaton    = tune("BATON", 1024)
	alignFrom   = tune("ALIGN", 1024)
	streamFrom  = tune("STREAM", 2048)
	ownAhead    = uint64(tune("AHEAD", 512))
	ownStep     = uint64(tune("STEP", 256))
	eagerLimit  = tune("EAGER", 16<<10)
	helpFrom    = tune("HELP", 16<<10)
	tuneMode    = tune("MODE", -1)
)
