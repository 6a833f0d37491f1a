package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/internal/bytesize"
	"github.com/golci/golci/pool"
)

// options is the command line.
type options struct {
	workload *workload
	// given holds the flags that were set.
	given map[string]string

	sizes, goroutines           []int
	op                          cq.Kind
	mem, post, completion, conn string
	ranks, idle, offset         int
	time                        time.Duration
	seed                        uint64
	cpuProfile                  string

	exclusive, deviceEach, both, typed, gc bool
	touch, verify                          bool
	unbound, json, benchstat, progress     bool
}

const (
	maxSize       = 1 << 40
	maxGoroutines = 1 << 20
)

func (o *options) flags() *flag.FlagSet {
	f := flag.NewFlagSet("lcibench", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.Var(&list{&o.sizes, parseSize}, "sizes", "a `list` of message sizes, such as 8,4096,1M (default a sweep)")
	f.Var(choose(&o.op, cq.Send, cq.PutB, cq.PutMD, cq.Put, cq.Get), "op", "the operation: `send|putb|putmd|put|get`")
	f.Var(choose(&o.mem, "heap", "shared"), "mem", "Go slices, or memory that the library allocated: `heap|shared`")
	f.BoolVar(&o.exclusive, "exclusive", false, "use a single-owner device with manual progress")
	f.BoolVar(&o.touch, "touch", false, "the sender fills the buffer, and the receiver reads each cache line")
	f.BoolVar(&o.verify, "verify", false, "check every byte of every message")
	f.Uint64Var(&o.seed, "seed", 0, "vary the bytes that -verify sends")
	f.DurationVar(&o.time, "time", 300*time.Millisecond, "how long to measure each size; 0 runs just a few rounds")

	f.Var(choose(&o.post, "each", "batch", "blocking"), "post", "how to post: `each|batch|blocking`; pingpong blocks unless told")
	f.Var(choose(&o.completion, "counter", "queue", "sync", "handler", "channel"), "completion", "what posts complete through: `counter|queue|sync|handler|channel`")
	f.BoolVar(&o.typed, "typed", false, "keep the buffers as []float64, and convert them for each message")
	f.IntVar(&o.offset, "offset", 0, "start the buffers this many `bytes` past a page boundary")
	f.BoolVar(&o.both, "both", false, "stream in both directions at once")
	f.IntVar(&o.idle, "idle", 0, "keep `N` further ranks connected and silent")
	f.Var(&list{&o.goroutines, parseGoroutines}, "goroutines", "a `list` of numbers of goroutines on each sending rank")
	f.BoolVar(&o.deviceEach, "device-each", false, "give each goroutine a device of its own")
	f.BoolVar(&o.gc, "gc", false, "keep the garbage collector running")
	f.Var(choose(&o.conn, "none", "tcp", "unix"), "conn", "measure framed messages on a net.Conn instead: `none|tcp|unix`")

	f.IntVar(&o.ranks, "n", 0, "start `N` ranks (default 2, and 4 for incast)")
	f.BoolVar(&o.unbound, "unbound", false, "do not bind the ranks that lcibench starts to cores")
	f.BoolVar(&o.json, "json", false, "print one JSON object for each result")
	f.BoolVar(&o.benchstat, "benchstat", false, "print every sample in the format that benchstat reads")
	f.BoolVar(&o.progress, "progress", isTerminal(os.Stderr), "show progress on standard error, as on a terminal")
	f.StringVar(&o.cpuProfile, "cpuprofile", "", "write each rank's CPU profile to `file`.RANK")
	return f
}

func usage(w io.Writer) {
	fmt.Fprint(w, "usage: lcibench WORKLOAD [flags]\n\nWorkloads:\n")
	for _, wl := range workloads {
		fmt.Fprintf(w, "  %-14s %s\n", wl.name, wl.summary)
	}
	fmt.Fprint(w, "\nFlags:\n")
	f := new(options).flags()
	f.SetOutput(w)
	f.PrintDefaults()
}

func parseOptions(args []string) (*options, error) {
	o := &options{given: map[string]string{}}
	f := o.flags()
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		if err := f.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, err
		}
		return nil, errors.New("name a workload first, as in: lcibench pingpong")
	}
	i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == args[0] })
	if i < 0 {
		return nil, fmt.Errorf("unknown workload %q", args[0])
	}
	o.workload = &workloads[i]
	if err := f.Parse(args[1:]); err != nil {
		return nil, err
	}
	if f.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: only flags follow the workload", f.Arg(0))
	}
	var err error
	applies := strings.Fields(commonFlags + " " + o.workload.flags)
	f.Visit(func(fl *flag.Flag) {
		o.given[fl.Name] = fl.Value.String()
		if !slices.Contains(applies, fl.Name) {
			err = fmt.Errorf("-%s does not apply to %s", fl.Name, o.workload.name)
		}
	})
	if err != nil {
		return nil, err
	}
	o.setDefaults()
	return o, o.check()
}

func (o *options) has(name string) bool { _, ok := o.given[name]; return ok }

func (o *options) setDefaults() {
	if o.sizes == nil {
		o.sizes = slices.DeleteFunc(slices.Clone(o.workload.sizes), func(size int) bool {
			return o.op == cq.PutB && size > pool.MaxSize
		})
	}
	if o.goroutines == nil {
		o.goroutines = slices.DeleteFunc(slices.Clone(o.workload.goroutines), func(n int) bool {
			return o.deviceEach && n > 64 // each device has its own rings and sockets
		})
	}
	if o.goroutines == nil {
		o.goroutines = []int{1}
	}
	if o.workload.name == "pingpong" && !o.has("post") && (!o.has("completion") || o.op != cq.Send) {
		o.post = "blocking"
	}
}

func (o *options) oneSided() bool { return o.op == cq.Put || o.op == cq.Get }

// check rejects what cannot be measured as asked.
func (o *options) check() error {
	unit := max(o.workload.unit, 1)
	if o.typed {
		unit = wordSize
	}
	for _, size := range o.sizes {
		if size%unit != 0 {
			return fmt.Errorf("size %d is not a whole number of %d-byte elements", size, unit)
		}
		if o.op == cq.PutB && size > pool.MaxSize {
			return fmt.Errorf("size %d is too large for putb, whose limit is %d bytes; putmd takes any size", size, pool.MaxSize)
		}
	}
	for name := range strings.FieldsSeq("op mem post completion typed exclusive both") {
		if o.conn != "none" && o.has(name) {
			return fmt.Errorf("-%s does not apply to -conn, which bypasses the library", name)
		}
	}
	switch {
	case o.time < 0:
		return errors.New("-time must not be negative")
	case o.idle < 0:
		return errors.New("-idle must not be negative")
	case o.offset < 0 || o.offset >= pageSize:
		return fmt.Errorf("-offset must be from 0 to %d", pageSize-1)
	case o.offset%unit != 0:
		return fmt.Errorf("-offset %d would misalign %d-byte elements", o.offset, unit)
	case o.json && o.benchstat:
		return errors.New("choose one of -json and -benchstat")
	case o.oneSided() && o.post == "batch":
		return fmt.Errorf("-post batch takes send, putb or putmd, not %v", o.op)
	case o.oneSided() && o.workload.name == "incast":
		return fmt.Errorf("incast takes send, putb or putmd, not %v", o.op)
	case o.op == cq.Send && o.post == "blocking" && o.has("completion"):
		return errors.New("-completion does not apply to blocking sends and receives")
	case o.exclusive && (o.deviceEach || slices.Max(o.goroutines) > 1):
		return errors.New("-exclusive is one device for one goroutine")
	case o.op == cq.Send && o.post == "blocking" && o.both:
		return errors.New("-both cannot use blocking sends, which would wait for each other")
	case o.deviceEach && (o.completion == "handler" || o.op != cq.Send && o.completion != "queue"):
		return errors.New("waiting for handlers drives only one device: use -completion queue with -device-each")
	case o.has("n"):
		return o.checkRanks(o.ranks)
	}
	return nil
}

// checkRanks checks the size of the job.
func (o *options) checkRanks(n int) error {
	switch {
	case o.has("n") && n != o.ranks:
		return fmt.Errorf("-n is %d, but the launcher started %d ranks", o.ranks, n)
	case o.workload.pair && n != 2+o.idle:
		return fmt.Errorf("%s takes 2 ranks and %d -idle ones, not %d", o.workload.name, o.idle, n)
	case n < 1:
		return errors.New("-n must be at least 1")
	case n < 2 && o.workload.name == "incast":
		return errors.New("incast takes at least 2 ranks")
	}
	return nil
}

func parseSize(s string) (int, error) {
	n, err := bytesize.Parse(s)
	if n > maxSize {
		return 0, fmt.Errorf("size %q is above %s", s, bytesize.Format(maxSize))
	}
	return int(n), err
}

func parseGoroutines(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > maxGoroutines {
		return 0, fmt.Errorf("%q is not a number from 1 to %d", s, maxGoroutines)
	}
	return n, nil
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
