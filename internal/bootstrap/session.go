package bootstrap

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A client is a process's one connection to its launcher, which keeps text in
// one key space. Its calls block. One barrier may run beside one other call,
// and abort beside anything.
type client interface {
	put(key, value string) error
	barrier() error
	get(rank int, key string) (string, error)
	// absent describes the ranks that the barrier waits for, or returns "".
	absent() string
	abort(status int, reason string)
	finalize() error
}

// A link is a client, and what it learnt when it connected.
type link struct {
	client
	rank, size int
	piece      int // the longest text that is safe in one value
	requests   int // made to connect
	// neighbours are the ranks whose finalize would spoil a barrier that this rank
	// has entered. Their values can be read without one, once they call publish.
	neighbours []int
	publish    func() error
}

// A session shares a link between a process's Jobs. The first to open
// connects, and the last to close finalizes, since launchers take an exit
// without that for a failure.
type session struct {
	name    string
	connect func() (*link, error)

	calls, barriers gate
	link            *link // guarded by calls

	mu     sync.Mutex
	open   int // Jobs
	joined int
	// astray says that a Fence was given up, so that this rank no longer knows
	// which barrier the others are in.
	astray atomic.Bool
}

var errAstray = errors.New("this process gave up waiting for the other ranks before, and the launcher has no way to start again")

// patience bounds the requests that have no context.
const patience = 5 * time.Second

func (s *session) join(ctx context.Context, _ Options) (Job, error) {
	if s.astray.Load() {
		return nil, errAstray
	}
	j := &sessionStore{s: s}
	s.mu.Lock()
	s.open++
	again := s.joined > 0
	s.mu.Unlock()
	err := s.calls.run(ctx, func() error {
		if s.link != nil {
			j.link = s.link
			return nil
		}
		l, err := s.connect()
		if err == nil {
			err = checkPlace(l.rank, l.size)
		}
		if err == nil {
			j.link, s.link = l, l
			j.requests.Add(int64(l.requests))
		}
		return err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.open--
		if again && ctx.Err() == nil {
			err = fmt.Errorf("this launcher does not let a process return after it has closed its last runtime, "+
				"so keep one open until the last is opened: %w", err)
		}
		return nil, fmt.Errorf("joining the job (launcher: %s): %w", s.name, err)
	}
	j.number = s.joined
	s.joined++
	return newJob(s.name, j.link.rank, j.link.size, j), nil
}

// A sessionStore is one Job's share of a session.
type sessionStore struct {
	s        *session
	link     *link
	number   int  // among the session's Jobs
	met      bool // guarded by the session's barriers
	requests atomic.Int64
}

// Each piece of a value starts with one of these.
const (
	morePieces = "m"
	lastPiece  = "e"
)

func (j *sessionStore) pieceKey(rank int, key string, piece int) string {
	return fmt.Sprintf("L%x-%x-%s-%x", j.number, rank, key, piece)
}

func (j *sessionStore) put(ctx context.Context, key string, value []byte) error {
	text := base64.RawURLEncoding.EncodeToString(value)
	return j.s.calls.run(ctx, func() error {
		for i := 0; ; i++ {
			mark, n := morePieces, j.link.piece-len(morePieces)
			if len(text) <= n {
				mark, n = lastPiece, len(text)
			}
			j.requests.Add(1)
			if err := j.link.put(j.pieceKey(j.link.rank, key, i), mark+text[:n]); err != nil || mark == lastPiece {
				return err
			}
			text = text[n:]
		}
	})
}

func (j *sessionStore) get(ctx context.Context, rank int, key string) ([]byte, error) {
	var text strings.Builder
	err := j.s.calls.run(ctx, func() error {
		for i := 0; text.Len() <= base64.RawURLEncoding.EncodedLen(MaxValue); i++ {
			j.requests.Add(1)
			piece, err := j.link.get(rank, j.pieceKey(rank, key, i))
			if err != nil {
				return err
			}
			if rest, ok := strings.CutPrefix(piece, lastPiece); ok {
				text.WriteString(rest)
				return nil
			}
			if len(piece) != j.link.piece || !strings.HasPrefix(piece, morePieces) {
				break
			}
			text.WriteString(piece[len(morePieces):])
		}
		return errors.New("the launcher returned a damaged value")
	})
	if err != nil {
		return nil, err
	}
	return base64.RawURLEncoding.DecodeString(text.String())
}

func (j *sessionStore) fence(ctx context.Context) error {
	if j.s.astray.Load() {
		return errAstray
	}
	j.requests.Add(1)
	err := j.s.barriers.run(ctx, func() error {
		if err := j.meet(ctx); err != nil {
			return err
		}
		return j.link.barrier()
	})
	if err == nil || ctx.Err() == nil {
		return err
	}
	j.s.astray.Store(true)
	ask, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var absent string
	if j.s.calls.run(ask, func() error { absent = j.link.absent(); return nil }) != nil || absent == "" {
		return fmt.Errorf("not every rank arrived, and the launcher does not say which: %w", err)
	}
	return fmt.Errorf("%s did not arrive: %w", absent, err)
}

// meet waits until each neighbour has this Job open, and so has finished any
// finalize for an earlier one.
func (j *sessionStore) meet(ctx context.Context) error {
	l := j.link
	if j.met || j.number == 0 || l.publish == nil {
		return nil
	}
	const key = "Open" // no caller's key has a capital
	j.requests.Add(2)
	if err := errors.Join(l.put(j.pieceKey(l.rank, key, 0), lastPiece), l.publish()); err != nil {
		return err
	}
	for ranks, pause := l.neighbours, 100*time.Microsecond; len(ranks) > 0; {
		j.requests.Add(1)
		_, err := l.get(ranks[0], j.pieceKey(ranks[0], key, 0))
		if err == nil {
			ranks = ranks[1:]
			continue
		}
		if !errors.Is(err, errNoValue) {
			return err
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, 20*time.Millisecond)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	j.met = true
	return nil
}

func (j *sessionStore) operations() int { return int(j.requests.Load()) }

func (j *sessionStore) abort(status int, reason string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	j.requests.Add(1)
	_ = new(gate).run(ctx, func() error { j.link.abort(status, reason); return nil })
}

func (j *sessionStore) close() error {
	s := j.s
	s.mu.Lock()
	s.open--
	last := s.open == 0
	s.mu.Unlock()
	if !last {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := s.calls.run(ctx, func() error {
		s.mu.Lock()
		wanted := s.open > 0
		s.mu.Unlock()
		// There is no way out of a barrier.
		if wanted || s.link == nil || s.barriers.busy() {
			return nil
		}
		l := s.link
		s.link = nil
		j.requests.Add(1)
		return l.finalize()
	})
	if err != nil {
		return fmt.Errorf("leaving the job (launcher: %s): %w", s.name, err)
	}
	return nil
}
