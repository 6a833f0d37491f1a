package launch

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// A starter starts ranks. It is used from a goroutine locked to its thread.
type starter struct {
	path   string
	args   []string
	env    []string
	null   *os.File
	binder *binder // or nil
}

// A process is a started rank, and the keeper's ends of its files.
type process struct {
	pid                 int
	pmi, stdout, stderr *os.File
}

func newStarter(p plan) (s *starter, err error) {
	s = &starter{path: string(p.Path)}
	for _, arg := range p.Args {
		s.args = append(s.args, string(arg))
	}
	s.env = append(os.Environ(), "PMI_FD="+strconv.Itoa(passedFD), "PMI_SIZE="+strconv.Itoa(p.Ranks))
	if p.Bind {
		if s.binder, err = newBinder(); err != nil {
			return nil, fmt.Errorf("binding ranks: %w", err)
		}
	}
	s.null, err = os.Open(os.DevNull)
	return s, err
}

func (s *starter) close() { s.null.Close() }

// start does not close the keeper's ends after an error, which ends the keeper.
func (s *starter) start(rank int) (p process, err error) {
	var far [3]*os.File
	var errs [3]error
	p.stdout, far[0], errs[0] = os.Pipe()
	p.stderr, far[1], errs[1] = os.Pipe()
	p.pmi, far[2], errs[2] = socketPair()
	for _, f := range far {
		defer f.Close()
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return p, err
	}
	stdin := s.null
	if rank == 0 {
		stdin = os.Stdin
	}
	if s.binder != nil {
		if err := s.binder.bind(rank); err != nil {
			return p, fmt.Errorf("binding it: %w", err)
		}
		defer s.binder.unbind()
	}
	p.pid, err = syscall.ForkExec(s.path, s.args, &syscall.ProcAttr{
		Env:   append(s.env, "PMI_RANK="+strconv.Itoa(rank)),
		Files: []uintptr{stdin.Fd(), far[0].Fd(), far[1].Fd(), far[2].Fd()},
		Sys:   rankAttributes(),
	})
	if err != nil {
		return p, fmt.Errorf("%s: %w", s.path, err)
	}
	return p, nil
}
