// Package auth lets the two ends of a stream prove to each other that they know
// a secret, without sending it. It does not protect the bytes that follow.
//
// A handshake is four messages of fixed size:
//
//	client: hello    magic, version, nonce, MAC
//	server: reply    magic, version, verdict, nonce, MAC of both nonces
//	client: proof    MAC of both nonces
//	server: welcome  one byte
//
// The MAC in the hello could be a replay, so it proves nothing. It lets a server
// tell likely members from strangers early, and give strangers nothing to guess
// the secret from. The first two messages have one layout in all versions.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// A Protocol is what both ends of a handshake must agree on.
type Protocol struct {
	// Name says what the connection is for. A proof made for one name is
	// worthless for another.
	Name    string
	Version uint32
	Secret  []byte
}

// A Key is known to the two ends of one handshake, and to those who both know
// the secret and saw the handshake.
type Key [sha256.Size]byte

var (
	// ErrSecret says that the other end has another secret or protocol name.
	ErrSecret = errors.New("the other side has a different secret, so it is not of this job")
	// ErrStranger says that the other end does not speak this handshake.
	ErrStranger = errors.New("the other side is not a golci process")
	// ErrFull says that the server had no descriptor for the connection.
	ErrFull = errors.New("the other side has too many open files: raise its `ulimit -n`")
	// ErrCut says that the connection ended during the handshake.
	ErrCut = errors.New("the other side hung up during the handshake")
)

// A VersionError says that the two ends have different versions.
type VersionError struct{ Ours, Theirs uint32 }

func (e *VersionError) Error() string {
	return fmt.Sprintf("the other side has wire version %d and this side has %d: build every rank with the same release of golci", e.Theirs, e.Ours)
}

const magic = "gLCI"

// A message is a hello or a reply.
type message [64]byte

func (m *message) version() uint32 { return binary.LittleEndian.Uint32(m[4:]) }
func (m *message) verdict() byte   { return m[8] }
func (m *message) signed() []byte  { return m[:32] }
func (m *message) mac() []byte     { return m[32:] }

// Verdicts of a reply.
const (
	proceed = iota
	refused
	full
)

func (p Protocol) newMessage(verdict byte) *message {
	m := new(message)
	copy(m[:], magic)
	binary.LittleEndian.PutUint32(m[4:], p.Version)
	m[8] = verdict
	rand.Read(m[9:32])
	return m
}

// sum is the MAC for one step of the handshake that began with the messages.
func (p Protocol) sum(step byte, messages ...*message) []byte {
	h := hmac.New(sha256.New, p.Secret)
	h.Write([]byte{step})
	for _, m := range messages {
		h.Write(m.signed())
	}
	h.Write([]byte(p.Name))
	return h.Sum(nil)
}

// Client makes the handshake on a connection that this side dialled. Only ctx
// limits the time, so a paused server is waited for. It reads no byte past the
// handshake. After an error the caller closes conn.
func (p Protocol) Client(ctx context.Context, conn net.Conn) (key Key, err error) {
	err = Guard(ctx, conn, func() error {
		hello := p.newMessage(proceed)
		copy(hello.mac(), p.sum('h', hello))
		if err := write(conn, hello[:]); err != nil {
			return err
		}
		reply, err := p.readMessage(conn)
		switch {
		case err != nil:
			return err
		case reply.verdict() == full:
			return ErrFull
		case reply.verdict() != proceed, !hmac.Equal(reply.mac(), p.sum('r', hello, reply)):
			return ErrSecret
		}
		if err := write(conn, p.sum('p', hello, reply)); err != nil {
			return err
		}
		if err := read(conn, make([]byte, 1)); err != nil {
			return err
		}
		key = Key(p.sum('k', hello, reply))
		return nil
	})
	return key, err
}

// Server is the other end of [Protocol.Client]. [Protocol.Serve] calls it for
// every connection to a listener.
func (p Protocol) Server(ctx context.Context, conn net.Conn) (key Key, err error) {
	err = Guard(ctx, conn, func() error {
		hello, err := p.readHello(conn)
		if err == nil {
			key, err = p.challenge(conn, hello)
		}
		if err != nil {
			return err
		}
		return welcome(conn)
	})
	return key, err
}

// readHello returns a hello that a member made at some time. It tells other
// speakers of the handshake that they are refused.
func (p Protocol) readHello(conn net.Conn) (*message, error) {
	hello, err := p.readMessage(conn)
	if err == nil && !hmac.Equal(hello.mac(), p.sum('h', hello)) {
		err = ErrSecret
	}
	if err != nil && hello != nil {
		_, _ = conn.Write(p.newMessage(refused)[:])
	}
	return hello, err
}

// challenge has the client prove that hello is its own.
func (p Protocol) challenge(conn net.Conn, hello *message) (Key, error) {
	reply := p.newMessage(proceed)
	copy(reply.mac(), p.sum('r', hello, reply))
	if err := write(conn, reply[:]); err != nil {
		return Key{}, err
	}
	proof := make([]byte, sha256.Size)
	if err := read(conn, proof); err != nil {
		return Key{}, err
	}
	if !hmac.Equal(proof, p.sum('p', hello, reply)) {
		return Key{}, ErrSecret
	}
	return Key(p.sum('k', hello, reply)), nil
}

func welcome(conn net.Conn) error { return write(conn, []byte{proceed}) }

// readMessage returns a message, even with an error, if it read a whole one.
func (p Protocol) readMessage(conn net.Conn) (*message, error) {
	m := new(message)
	if err := read(conn, m[:len(magic)]); err != nil {
		return nil, err
	}
	if string(m[:len(magic)]) != magic {
		return nil, ErrStranger
	}
	if err := read(conn, m[len(magic):]); err != nil {
		return nil, err
	}
	if m.version() != p.Version {
		return m, &VersionError{Ours: p.Version, Theirs: m.version()}
	}
	return m, nil
}

func read(conn net.Conn, b []byte) error {
	_, err := io.ReadFull(conn, b)
	return cut(err)
}

func write(conn net.Conn, b []byte) error {
	_, err := conn.Write(b)
	return cut(err)
}

func cut(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (%w)", ErrCut, err)
}

// Guard calls f, and makes its reads and writes on conn fail when ctx ends. If
// f then fails, Guard returns the context's cause. It leaves no deadline set.
func Guard(ctx context.Context, conn net.Conn, f func() error) error {
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Unix(1, 0))
		close(expired)
	})
	err := f()
	if !stop() {
		<-expired
		_ = conn.SetDeadline(time.Time{})
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// redials is how often Dial starts again after a cut.
const redials = 7

// Dial calls dial and then [Protocol.Client]. A crowded server cuts off the
// handshakes that have stalled longest, which a paused member's may be, so Dial
// starts again after a cut. An error from dial ends it at once.
func (p Protocol) Dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, Key, error) {
	for try := 0; ; try++ {
		conn, err := dial(ctx)
		if err != nil {
			return nil, Key{}, err
		}
		key, err := p.Client(ctx, conn)
		if err == nil {
			return conn, key, nil
		}
		conn.Close()
		if !errors.Is(err, ErrCut) || errors.Is(err, syscall.ETIMEDOUT) || try == redials {
			return nil, Key{}, err
		}
		select {
		case <-time.After(time.Millisecond << try):
		case <-ctx.Done():
			return nil, Key{}, context.Cause(ctx)
		}
	}
}
