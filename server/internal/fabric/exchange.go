//go:build unix

package fabric

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

// maxExchange is small enough for any socket to buffer, so that both sides can
// write before they read.
const maxExchange = 2048

// Exchange sends mine, which may be empty, to a peer that is in Exchange at the
// other end of sock, and returns what that peer sent. It reads no further.
func Exchange(ctx context.Context, sock net.Conn, mine []byte) ([]byte, error) {
	stop := context.AfterFunc(ctx, func() { _ = sock.SetDeadline(time.Unix(1, 0)) })
	theirs, err := exchange(sock, mine)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("exchange connection data: %w", err)
	}
	return theirs, nil
}

func exchange(sock net.Conn, mine []byte) ([]byte, error) {
	if len(mine) > maxExchange {
		return nil, fmt.Errorf("%d bytes are too many to send", len(mine))
	}
	msg := append(binary.LittleEndian.AppendUint16(nil, uint16(len(mine))), mine...)
	if _, err := sock.Write(msg); err != nil {
		return nil, err
	}
	var size [2]byte
	if _, err := io.ReadFull(sock, size[:]); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint16(size[:])
	if n > maxExchange {
		return nil, fmt.Errorf("the peer announces %d bytes, which are too many", n)
	}
	theirs := make([]byte, n)
	_, err := io.ReadFull(sock, theirs)
	return theirs, err
}
