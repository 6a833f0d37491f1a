//go:build psm2 && linux && cgo

package psm2

import (
	"errors"
	"os"
	"sync"

	"github.com/golci/golci/internal/dl"
	"github.com/golci/golci/server/internal/psmhost"
)

// process is what the servers of this process share. Its lock also keeps
// threads from spinning on the library's lock for opening and closing.
var process struct {
	sync.Mutex
	started bool
	servers map[uint64]*psmServer // by endpoint
	mapped  []uint64              // endpoints whose shared memory may be left mapped
}

func (s *psmServer) openEndpoint() (err error) {
	unit := anyUnit
	if psmhost.UsesHFI(s.opts.OneHost) {
		if unit, err = chooseUnit(os.DirFS("/dev"), s.opts); err != nil {
			return err
		}
	}
	if err := load(); err != nil {
		return err
	}
	process.Lock()
	defer process.Unlock()
	dl.KeepSignals(func() {
		s.release, err = psmhost.Open(s.opts.OneHost, func() error { return s.start(unit) })
	})
	if err == nil {
		process.servers[s.ep.id()] = s
	}
	return err
}

func (s *psmServer) start(unit int) (err error) {
	if !process.started {
		if err := initLibrary(); err != nil {
			return err
		}
		process.started, process.servers = true, make(map[uint64]*psmServer)
	}
	s.ep, err = openEndpoint(s.opts.Job, unit)
	return err
}

// closeEndpoint closes the endpoint, which waits a second or two unless all its
// peers disconnect meanwhile, as they do by closing. Those in this process
// cannot close before this one has, so they are made to disconnect.
func (s *psmServer) closeEndpoint() (err error) {
	process.Lock()
	defer process.Unlock()
	delete(process.servers, s.ep.id())

	var partings sync.WaitGroup
	closed := make(chan struct{})
	for rank := range s.conns {
		c := s.conns[rank].Load()
		if c == nil {
			continue
		}
		process.mapped = append(process.mapped, c.id)
		if other := process.servers[c.id]; other != nil && other.opts.Job == s.opts.Job {
			if back := other.conns[s.opts.Rank].Load(); back != nil && back.id == s.ep.id() {
				partings.Go(func() { back.part(closed) })
			}
		}
	}
	dl.KeepSignals(func() { err = s.ep.close() })
	close(closed)
	partings.Wait()
	s.release()

	if errors.Is(err, errTimeout) {
		err = nil
	}
	if len(process.servers) == 0 {
		err = errors.Join(err, psmhost.Unmap(process.mapped))
		process.mapped = nil
	}
	return err
}

// part disconnects from a peer that is closing, and answers it until it has.
func (c *conn) part(closed <-chan struct{}) {
	s := c.s
	s.mu.Lock()
	c.parted = true
	if err := s.ep.disconnect(c.addr); err != nil {
		s.opts.Logger.Debug("psm2: disconnect", "peer", c.Rank(), "error", err)
	}
	s.mu.Unlock()
	s.serve(nil, closed)
}
