//go:build psm2 && linux && cgo

package psm2

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/golci/golci/internal/dl"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/internal/fabric"
)

func (s *psmServer) Link(ctx context.Context, peer int, sock net.Conn) (server.Conn, error) {
	c := &conn{s: s, Peer: s.hub.NewPeer(peer, server.Caps{
		Server: name, Bulk: server.Tokens, MaxTransfer: maxTransfer, Gather: true,
	})}
	err := c.greet(ctx, sock)
	if err == nil {
		// Mapping a peer's shared memory swaps the handlers for SIGSEGV and
		// SIGBUS, through one variable for all threads.
		dl.KeepSignals(func() { err = c.connect(ctx, sock) })
	}
	if err != nil {
		return nil, fmt.Errorf("psm2: link to rank %d: %w", peer, err)
	}
	return c, nil
}

// greet learns the peer's endpoint, and agrees on a window.
func (c *conn) greet(ctx context.Context, sock net.Conn) error {
	s := c.s
	job := s.opts.Job
	hello := binary.LittleEndian.AppendUint64(job[:], s.ep.id())
	theirs, err := fabric.Exchange(ctx, sock, hello)
	if err != nil {
		return err
	}
	if len(theirs) != len(hello) || [len(job)]byte(theirs) != job {
		return errors.New("the peer is not a PSM2 server of this job")
	}
	c.id = binary.LittleEndian.Uint64(theirs[len(job):])
	if c.id == s.ep.id() {
		return fmt.Errorf("both endpoints have the address %#x", c.id)
	}

	s.mu.Lock()
	c.sharesMemory = s.ep.sharesMemory(c.id)
	s.mu.Unlock()
	mine := window(s.opts.Size, c.sharesMemory)
	if theirs, err = fabric.Exchange(ctx, sock, []byte{byte(mine)}); err != nil {
		return err
	}
	if len(theirs) != 1 || theirs[0] == 0 {
		return errors.New("the peer offers no credits")
	}
	c.window = min(mine, int(theirs[0]))
	c.credits = c.window
	return nil
}

// retryPause is how long the endpoint is left to other peers after one has not
// answered.
const retryPause = 2 * time.Second

// connect connects to the peer, and makes progress until the peer has connected
// back, which each side then says with one byte. The peer is in the same
// function, so only its pause or death makes the library wait.
func (c *conn) connect(ctx context.Context, sock net.Conn) (err error) {
	s := c.s
	var answer error
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, answer = io.ReadFull(sock, make([]byte, 1))
	}()
	defer func() {
		if err != nil {
			_ = sock.SetReadDeadline(time.Unix(1, 0))
			<-answered
		}
	}()

	for {
		s.mu.Lock()
		c.addr, err = s.ep.connect(c.id)
		s.mu.Unlock()
		if !errors.Is(err, errTimeout) {
			break
		}
		pause, cancel := context.WithTimeout(ctx, retryPause)
		done := s.serve(pause.Done(), answered)
		cancel()
		if done && answer != nil {
			return answer
		}
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	if err != nil {
		return err
	}

	// The peer may send as soon as it has the byte.
	s.conns[c.Rank()].Store(c)
	s.linked.Store(true)
	if _, err := sock.Write([]byte{1}); err != nil {
		return err
	}
	if !s.serve(ctx.Done(), answered) {
		return context.Cause(ctx)
	}
	return answer
}

// serve lets the library answer its peers until one of the channels is closed,
// and reports whether that was done. It leaves all results to Poll.
func (s *psmServer) serve(quit, done <-chan struct{}) bool {
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, server.MaxBlindSleep) {
		if s.mu.TryLock() { // whoever has it makes progress too
			s.ep.progress()
			s.mu.Unlock()
		}
		select {
		case <-done:
			return true
		case <-quit:
			return false
		case <-time.After(pause):
		}
	}
}
