package cq

import (
	"context"
	"errors"

	"github.com/golci/golci/internal/await"
	"github.com/golci/golci/internal/biased"
)

// A Sync is a synchronizer: it gathers the statuses of a fixed number of
// operations and hands them over together. It can be used round after round:
// further signals count towards the next. The zero Sync expects one signal.
type Sync struct {
	hook
	extra int // signals expected beyond the first

	mu       biased.Mutex
	statuses []Status
}

// NewSync returns a synchronizer for rounds of n signals. It panics if n is
// less than 1.
func NewSync(n int) *Sync {
	if n < 1 {
		panic("cq: NewSync needs at least one signal a round")
	}
	return &Sync{extra: n - 1}
}

// Signal adds st to the round.
func (s *Sync) Signal(st Status) {
	s.mu.Lock()
	s.statuses = append(s.statuses, st)
	ready := len(s.statuses) > s.extra
	s.mu.Unlock()
	if ready {
		await.Of(s).WakeAll()
	}
}

// Test ends the round if all its signals have come, and appends their statuses
// to dst in order of completion. It makes no progress.
func (s *Sync) Test(dst []Status) ([]Status, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.extra + 1
	if len(s.statuses) < n {
		return dst, false
	}
	dst = append(dst, s.statuses[:n]...)
	clear(s.statuses[:n])
	if len(s.statuses) == n {
		s.statuses = s.statuses[:0]
	} else {
		s.statuses = s.statuses[n:]
	}
	return dst, true
}

// Wait is [Sync.Test], but waits for the round until ctx ends. The error is
// ctx's, or joins those of the round's operations.
func (s *Sync) Wait(ctx context.Context, dst []Status) ([]Status, error) {
	before := len(dst)
	err := await.Of(s).Wait(ctx, func() (ok bool) {
		dst, ok = s.Test(dst)
		return ok
	})
	for i := before; i < len(dst); i++ {
		if dst[i].Err != nil {
			err = errors.Join(err, dst[i].Err)
		}
	}
	return dst, err
}
