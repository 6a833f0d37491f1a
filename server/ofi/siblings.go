//go:build ofi && linux && cgo

package ofi

import (
	"errors"
	"sync"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/psmhost"
)

// A family names the servers that may link to one another.
type family struct {
	job    [16]byte
	device int
}

// siblings is the servers of one family in this process. There are several
// only where ranks share a process.
type siblings struct {
	open   int
	closed []*ofiServer // whose endpoints wait for the open ones
	mapped []uint64     // endpoints that libpsm2 leaves mapped
}

// process serialises the opening and closing of endpoints, during which some
// providers change state that the whole process shares.
var process struct {
	sync.Mutex
	families map[family]*siblings
}

// join records s as open. The caller holds process.
func (s *ofiServer) join(opts server.Options) {
	s.family = family{opts.Job, opts.Device}
	if process.families == nil {
		process.families = make(map[family]*siblings)
	}
	if process.families[s.family] == nil {
		process.families[s.family] = new(siblings)
	}
	process.families[s.family].open++
}

// leave releases s, which is open. If siblings use its endpoint's memory, that
// waits for the last of them; meanwhile nothing drives the endpoint. The caller
// holds process.
func (s *ofiServer) leave() error {
	group := process.families[s.family]
	group.closed = append(group.closed, s)
	group.mapped = append(group.mapped, s.psm2.peers...)
	if group.open--; group.open == 0 {
		delete(process.families, s.family)
	} else if s.traits.shm {
		return nil
	}
	var errs []error
	for _, s := range group.closed {
		errs = append(errs, s.release())
	}
	group.closed = nil
	if group.open == 0 && len(group.mapped) > 0 {
		errs = append(errs, psmhost.Unmap(group.mapped))
	}
	return errors.Join(errs...)
}
