package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// Options describes a job that meets at a root address. With the zero value,
// the job is the one that the launcher started.
type Options struct {
	Rank, Size int
	// Root is where rank 0 listens: "host:port", or the absolute path of a
	// Unix socket. If it is set, any launcher is ignored.
	Root string
	// Secret is the same on all ranks, and should be long and random.
	Secret string
}

// A Launcher describes one way to find a job.
type Launcher struct {
	Name string `json:"name"`
	// Chosen says that Join would use this way.
	Chosen bool `json:"chosen"`
	// Reason says why, or why not.
	Reason string `json:"reason"`
}

// A method is one way to find a job.
type method struct {
	name string
	// probe says why the method applies, or fails with why it does not. It
	// does not contact the launcher.
	probe func(Options) (string, error)
	join  func(context.Context, Options) (Job, error)
}

const (
	nameRoot    = "root address"
	namePMI     = "PMI-1"
	namePMIx    = "PMIx"
	nameLibrary = "PMI library"
	nameAlone   = "none"
)

// methods is in order of preference.
var methods = []method{
	{nameRoot, probeRoot, joinRoot},
	{namePMI, probeWire, (&session{name: namePMI, connect: connectWire}).join},
	{namePMIx, probePMIx, (&session{name: namePMIx, connect: connectPMIx}).join},
	{nameLibrary, probeLibrary, (&session{name: nameLibrary, connect: connectLibrary}).join},
	{nameAlone, probeAlone, joinAlone},
}

// Join finds this process's job. A process that no launcher started is rank 0
// of 1.
//
// A process may join many times, and hold several Jobs. The nth Job that one
// rank gets from a launcher belongs with the nth of every other. Some
// launchers hang up when a process closes its last Job; Join then says so.
func Join(ctx context.Context, o Options) (Job, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	var reasons []error
	for _, m := range methods {
		_, err := m.probe(o)
		if err == nil {
			return m.join(ctx, o)
		}
		if !errors.As(err, new(unsetError)) {
			reasons = append(reasons, err)
		}
		if errors.As(err, new(*settingError)) {
			break
		}
	}
	return nil, errors.Join(reasons...)
}

// Detect describes each way to find a job, in order of preference. If none is
// chosen, Join would fail.
func Detect(o Options) []Launcher {
	var all []Launcher
	first := "" // or the one that the user asked for in vain
	for _, m := range methods {
		reason, err := m.probe(o)
		l := Launcher{Name: m.name, Reason: reason}
		switch {
		case first != "" && (err == nil || m.name == nameAlone):
			l.Reason = first + " comes first"
		case err != nil:
			l.Reason = err.Error()
			if first == "" && errors.As(err, new(*settingError)) {
				first = m.name
			}
		default:
			l.Chosen, first = true, m.name
		}
		all = append(all, l)
	}
	return all
}

// Launched reports whether the environment shows a launcher, usable or not.
func Launched() bool {
	_, err := probeAlone(Options{})
	return err != nil || anySet("PMI_FD", "PMI_PORT", "PMIX_RANK")
}

// An unsetError names the variables whose absence rules a method out.
type unsetError string

func (e unsetError) Error() string { return string(e) + " is not set" }

func anySet(names ...string) bool {
	for _, name := range names {
		if os.Getenv(name) != "" {
			return true
		}
	}
	return false
}

// checkPlace checks a rank and size that came from outside.
func checkPlace(rank, size int) error {
	if size < 1 || size > maxSize {
		return fmt.Errorf("the job's size is %d, but must be from 1 to %d", size, maxSize)
	}
	if rank < 0 || rank >= size {
		return fmt.Errorf("rank %d is not in a job of size %d", rank, size)
	}
	return nil
}

const maxSize = 1 << 24
