package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"

	"github.com/golci/golci/server"
)

// An offer is what each side of an authenticated socket says first: the dialler
// at once, and the other when it takes the socket or refuses it.
type offer struct {
	Rank, Device uint32
	Server       uint32 // hash of the name of the server that this side would use
	Verdict      uint8
	GreetingLen  uint8
	Greeting     [server.MaxGreeting]byte
}

// Verdicts of an offer.
const (
	willing = iota
	deviceClosed
	givenUp
	otherServer
)

var errBadOffer = errors.New("the peer sent a malformed offer")

func serverHash(name string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(name))
	return h.Sum32()
}

func (o *offer) write(w io.Writer) error { return binary.Write(w, binary.LittleEndian, o) }

// readOffer reads a willing offer from a job of the given size, or returns why
// the other side is not willing.
func readOffer(r io.Reader, size int) (*offer, error) {
	o := new(offer)
	if err := binary.Read(r, binary.LittleEndian, o); err != nil {
		return nil, err
	}
	switch {
	case o.Verdict == deviceClosed:
		return nil, fmt.Errorf("%w: its device is closed", server.ErrHangUp)
	case o.Verdict == givenUp:
		return nil, fmt.Errorf("%w: it has given this rank up", server.ErrHangUp)
	case o.Verdict == otherServer:
		return nil, errOtherServer
	case o.Verdict != willing, int64(o.Rank) >= int64(size), o.GreetingLen > server.MaxGreeting:
		return nil, errBadOffer
	}
	return o, nil
}

var errOtherServer = errors.New("the peer chose another server: set LCI_SERVERS the same on all ranks")
