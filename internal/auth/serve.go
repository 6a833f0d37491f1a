package auth

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// lobbySize is how many connections may be at each of the two steps of a
	// handshake where a server waits.
	lobbySize = 64
	// grace is how long a connection may stay at a step although others wait.
	grace = 50 * time.Millisecond
)

// Serve makes the handshake with each connection to l until l is closed. It
// calls admit, on a goroutine of its own, with each member's connection, which
// admit then owns. It calls refuse, unless that is nil, with each failure; the
// address is nil if the failure was the listener's. Serve returns when all
// those calls have.
//
// No handshake has a deadline, since a member may be paused. Instead their
// number is bounded, and a newcomer displaces the one that has stalled longest.
// Connections that have not sent a good hello displace only one another.
func (p Protocol) Serve(l net.Listener, admit func(net.Conn, Key), refuse func(net.Addr, error)) {
	if refuse == nil {
		refuse = func(net.Addr, error) {}
	}
	var wg sync.WaitGroup
	silent, greeted := newLobby(), newLobby()
	d := door{Listener: l, spare: newSpare()}
	defer func() {
		silent.close()
		greeted.close()
		d.spare.Close()
		wg.Wait()
	}()
	for {
		conn, err := d.accept(p, silent.displace)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			refuse(nil, err)
			time.Sleep(time.Millisecond)
			continue
		}
		silent.enter(conn)
		wg.Go(func() {
			key, err := p.escort(conn, silent, greeted)
			if err != nil {
				conn.Close()
				refuse(conn.RemoteAddr(), err)
				return
			}
			admit(conn, key)
		})
	}
}

var errDisplaced = errors.New("the handshake stalled")

// escort takes conn, which is in silent, through the handshake and out of both
// lobbies.
func (p Protocol) escort(conn net.Conn, silent, greeted *lobby) (Key, error) {
	hello, err := p.readHello(conn)
	if err == nil {
		greeted.enter(conn)
	}
	silent.leave(conn) // if it was displaced, the next step fails
	if err != nil {
		return Key{}, err
	}
	key, err := p.challenge(conn, hello)
	if !greeted.leave(conn) {
		return Key{}, errDisplaced
	}
	if err != nil {
		return Key{}, err
	}
	return key, welcome(conn)
}

// A lobby holds the connections that are at one step of the handshake.
type lobby struct {
	room chan struct{} // signalled when a guest leaves

	mu     sync.Mutex
	guests []guest // oldest first
	closed bool
}

type guest struct {
	conn  net.Conn
	since time.Time
}

func newLobby() *lobby { return &lobby{room: make(chan struct{}, 1)} }

// enter adds conn, after at most one grace for each who is ahead of it.
func (l *lobby) enter(conn net.Conn) {
	for {
		l.mu.Lock()
		if l.closed {
			l.mu.Unlock()
			conn.Close()
			return
		}
		if len(l.guests) < lobbySize {
			l.guests = append(l.guests, guest{conn, time.Now()})
			l.mu.Unlock()
			return
		}
		l.mu.Unlock()
		l.displace()
	}
}

// displace waits for a guest to leave, or for the oldest one's grace to end and
// then closes it. It reports false if the lobby is empty.
func (l *lobby) displace() bool {
	l.mu.Lock()
	if len(l.guests) == 0 {
		l.mu.Unlock()
		return false
	}
	oldest := l.guests[0]
	l.mu.Unlock()
	select {
	case <-l.room:
	case <-time.After(grace - time.Since(oldest.since)):
		if l.leave(oldest.conn) {
			oldest.conn.Close()
		}
	}
	return true
}

// leave removes conn, and reports whether it was still there.
func (l *lobby) leave(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.guests, func(g guest) bool { return g.conn == conn })
	if i < 0 {
		return false
	}
	l.guests = slices.Delete(l.guests, i, i+1)
	select {
	case l.room <- struct{}{}:
	default:
	}
	return true
}

func (l *lobby) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.guests {
		g.conn.Close()
	}
	l.guests, l.closed = nil, true
}
