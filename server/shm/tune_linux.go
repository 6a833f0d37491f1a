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
	tuneK2      = int64(tune("K2", 0))
	tuneOwn2    = tune("OWN2", 0)
	tuneExpect  = tune("EXPECT", 1024)
	tuneK       = int64(tune("K", 58))
	tuneHint    = tune("HINT", 2)
	tuneGap     = int64(tune("GAP", 0))
	comingStep  = tune("COMING", 8192)
	fetchAhead  = tune("FETCH", 0)
	mappedEager = tune("MEAGER", 4096)
	helpMapped  = tune("MHELP", 128<<10)
	TuneHold    = tune("HOLD", 0)
	TuneOwnPoll = tune("OWNPOLL", 1)
	TuneRelax   = tune("RELAX", 1)
	maxBaton    = tune("BATON", 4200)
	alignFrom   = tune("ALIGN", 1024)
	streamFrom  = tune("STREAM", 2048)
	ownAhead    = tune("AHEAD", 256)
	tuneOwnMul  = tune("MUL", 1)
	ownStep     = uint64(tune("STEP", 256))
	eagerLimit  = tune("EAGER", maxFrame)
	helpFrom    = tune("HELP", 16<<10)
	tuneMode    = tune("MODE", -1)
)
