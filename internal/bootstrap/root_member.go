package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A slot names a value.
type slot struct {
	rank int
	key  string
}

// A member is the store of one rank of a job that has a root.
type member struct {
	channel  *channel
	root     *root // in rank 0
	requests atomic.Int64
	gone     chan struct{} // closed when listen returns

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when a field below changes
	values   map[slot]string
	missing  map[slot]bool // as of the last fence
	complete bool          // values has all that the root has
	fences   int           // entered
	released int
	absent   *string // the root's last answer
	failed   error   // why no more fences can end
	lost     error   // why the root is gone
}

func newMember(c *channel, r *root) *member {
	m := &member{
		channel: c, root: r, gone: make(chan struct{}), changed: make(chan struct{}),
		values: map[slot]string{}, missing: map[slot]bool{},
	}
	go m.listen()
	return m
}

func (m *member) listen() {
	for m.lost == nil {
		n, err := m.channel.receive()
		if err != nil {
			n = note{kind: noteBye, text: "the connection to rank 0 was lost: " + err.Error()}
		}
		if n.kind == noteAbort {
			fmt.Fprintln(os.Stderr, "lci:", n.text)
			os.Exit(n.n)
		}
		m.mu.Lock()
		switch n.kind {
		case noteValue:
			m.values[slot{n.n, n.key}] = n.text
		case noteMissing:
			m.missing[slot{n.n, n.key}] = true
		case noteRelease:
			m.released++
			m.complete = n.n == 1
			clear(m.missing)
		case noteFailed:
			m.failed = errors.New(n.text)
		case noteAbsent:
			m.absent = &n.text
		case noteBye:
			m.lost = errors.New(n.text)
		}
		close(m.changed)
		m.changed = make(chan struct{})
		m.mu.Unlock()
	}
	m.channel.close()
	close(m.gone)
}

func (m *member) request(n note) {
	m.requests.Add(1)
	m.channel.send(n)
}

// await waits, with m.mu held, until done returns true or the root is gone.
func (m *member) await(ctx context.Context, done func() bool) error {
	for !done() {
		if err := cmp.Or(m.lost, context.Cause(ctx)); err != nil {
			return err
		}
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	return nil
}

// enter is the first fence.
func (m *member) enter(ctx context.Context, o Options) error {
	return m.meet(ctx, note{kind: noteHello, n: o.Rank, text: strconv.Itoa(o.Size)})
}

func (m *member) fence(ctx context.Context) error { return m.meet(ctx, note{kind: noteFence}) }

func (m *member) meet(ctx context.Context, arrival note) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.request(arrival)
	m.fences++
	this := m.fences
	err := m.await(ctx, func() bool { return m.released >= this || m.failed != nil })
	switch {
	case m.released >= this:
		return nil
	case m.failed != nil || m.lost != nil || errors.Is(err, errClosed):
		return cmp.Or(m.failed, err)
	}
	ask, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	m.absent = nil
	m.request(note{kind: noteAbsent})
	_ = m.await(ask, func() bool { return m.absent != nil })
	switch {
	case m.released >= this:
		return nil
	case m.absent != nil && *m.absent != "":
		return fmt.Errorf("%s did not arrive: %w", *m.absent, err)
	case m.lost != nil:
		return fmt.Errorf("%w: %w", m.lost, err)
	}
	return fmt.Errorf("rank 0 did not answer: %w", err)
}

func (m *member) put(_ context.Context, key string, value []byte) error {
	m.request(note{kind: noteValue, key: key, text: string(value)})
	return nil
}

func (m *member) get(ctx context.Context, rank int, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, asked := slot{rank, key}, 0
	var value string
	var found bool
	err := m.await(ctx, func() bool {
		if value, found = m.values[s]; found || m.complete || m.missing[s] {
			return true
		}
		if asked != m.released { // a fence may have wiped the answer out
			asked = m.released
			m.request(note{kind: noteGet, n: rank, key: key})
		}
		return false
	})
	if !found {
		return nil, cmp.Or(err, errNoValue)
	}
	return []byte(value), nil
}

func (m *member) operations() int { return int(m.requests.Load()) }

// abort ends this process too, unless the root is gone.
func (m *member) abort(status int, reason string) {
	m.request(note{kind: noteAbort, n: status, text: reason})
	select {
	case <-m.gone:
	case <-time.After(2 * patience):
	}
}

func (m *member) close() error {
	m.leave("")
	return nil
}

// leave hangs up. The problem, if any, is why this rank gave up.
func (m *member) leave(problem string) {
	if m.root != nil {
		m.root.close(problem)
	}
	m.channel.close()
	<-m.gone
}
