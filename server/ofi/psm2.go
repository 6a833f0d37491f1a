//go:build ofi && linux && cgo

package ofi

import (
	"encoding/binary"
	"os"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/psmhost"
)

// psm2State is what the psm2 provider leaves to its user.
type psm2State struct {
	unreserve func()   // frees the endpoint's name
	peers     []uint64 // the endpoints of started peers
}

// withPSM2 calls open in the environment that libpsm2 needs, on a host that has
// its adapter. There, asking which providers exist already starts that library.
func (s *ofiServer) withPSM2(opts server.Options, open func() error) (err error) {
	if _, err := os.Stat("/dev/hfi1_0"); err != nil {
		return open()
	}
	s.psm2.unreserve, err = psmhost.Open(opts.OneHost, open)
	return err
}

// noteMapping records a peer's endpoint, whose number starts its name.
func (s *ofiServer) noteMapping(name []byte) {
	if s.traits.psm2 && len(name) >= 8 {
		s.psm2.peers = append(s.psm2.peers, binary.NativeEndian.Uint64(name))
	}
}

func (p *psm2State) release() {
	if p.unreserve != nil {
		p.unreserve()
	}
}
