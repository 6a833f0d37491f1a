package main

// A workload is one pattern of communication.
type workload struct {
	name, summary string
	// prepare sets up one size on one rank. It is nil for startup.
	prepare func(b *bench, size int) (trial, error)
	// ranks is the default number. A pair takes no other.
	ranks int
	pair  bool
	// flags names those that apply besides commonFlags.
	flags string
	// sizes and goroutines are the default sweeps.
	sizes, goroutines []int
	// unit divides every size.
	unit int
}

// A trial is one rank's part in measuring one size.
type trial struct {
	// lanes each run one round of the workload, on a goroutine of their own if
	// there are several. A rank that only serves the others has none.
	lanes []func() error
	// ops is the number of operations in one round of one lane of rank 0.
	ops int
	// minRounds keeps the cost of starting and ending many lanes a small part of
	// a sample.
	minRounds int
}

func oneLane(ops int, round func() error) trial {
	return trial{lanes: []func() error{round}, ops: ops}
}

const (
	commonFlags  = "n unbound json benchstat cpuprofile progress"
	measureFlags = "time exclusive gc verify seed"
	bufferFlags  = measureFlags + " sizes mem offset"
	messageFlags = bufferFlags + " touch op post completion typed"
)

var (
	fullSweep  = []int{8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 4 << 20}
	shortSweep = []int{8, 512, 4 << 10, 64 << 10, 1 << 20}
)

var workloads = append([]workload{
	{
		name: "pingpong", summary: "one message there and one back: the one-way latency",
		prepare: pingpong, ranks: 2, pair: true, flags: messageFlags + " idle conn", sizes: fullSweep,
	},
	{
		name: "stream", summary: "windows of messages, each window acknowledged",
		prepare: stream, ranks: 2, pair: true, flags: messageFlags + " idle conn both", sizes: fullSweep,
	},
	{
		name: "match", summary: "sends that match 1,024 posted receives in a scattered order",
		prepare: match, ranks: 2, pair: true, flags: bufferFlags + " completion idle", sizes: []int{8, 64, 512},
	},
	{
		name: "incast", summary: "streams from every other rank to rank 0",
		prepare: incast, ranks: 4, flags: messageFlags + " goroutines device-each", sizes: []int{8, 512, 4 << 10, 64 << 10},
	},
	{
		name: "goroutines", summary: "many pingpongs at once, each between two goroutines",
		prepare: goroutines, ranks: 2, pair: true, flags: bufferFlags + " touch typed idle goroutines device-each",
		sizes: []int{8}, goroutines: []int{1, 8, 64, 1000, 10000},
	},
	{
		name: "atomic", summary: "windows of fetch-adds to one word",
		prepare: fetchAdd, ranks: 2, pair: true, flags: measureFlags + " mem completion idle", sizes: []int{8},
	},
	{
		name: "startup", summary: "open, one barrier, close",
		ranks: 2, flags: "time verify", sizes: []int{0},
	},
}, collectives...)
