package bootstrap

import (
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/golci/golci/internal/auth"
)

// maxPush bounds the bytes of values that a fence sends to each rank unasked.
// Within it, look-ups survive the death of rank 0. Past it, ranks ask for what
// they need, so that start-up does not grow with the square of the job.
const maxPush = 64 << 10

// A root keeps a job's values and counts its fences. It listens only until all
// ranks have arrived, and until then a rank may leave and come back.
type root struct {
	size     int
	listener net.Listener
	work     sync.WaitGroup
	left     chan struct{} // signalled when a channel ends

	mu       sync.Mutex
	channels map[*channel]bool // all that are open, even before their hello
	ranks    map[int]*channel
	fences   map[int]int // how many each rank has entered
	released int
	arrived  int    // ranks in the next fence to end
	fresh    []note // values put since the last release
	unsent   []note // released values that were too many to push
	values   map[slot]string
	refused  error // the last handshake that failed
	failed   bool
	closing  bool
}

func newRoot(o Options, l net.Listener) *root {
	r := &root{
		size: o.Size, listener: l, left: make(chan struct{}, 1),
		channels: map[*channel]bool{}, ranks: map[int]*channel{}, fences: map[int]int{}, values: map[slot]string{},
	}
	r.work.Go(func() {
		o.protocol().Serve(l, r.serve, func(_ net.Addr, err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.refused = err
		})
	})
	return r
}

// serve answers one member until it hangs up.
func (r *root) serve(conn net.Conn, key auth.Key) {
	c := newChannel(conn, key, rootSide)
	defer c.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing {
		return
	}
	r.channels[c] = true
	rank := -1
	for {
		r.mu.Unlock()
		n, err := c.receive()
		r.mu.Lock()
		if err != nil {
			break
		}
		if rank >= 0 {
			r.answer(rank, c, n)
		} else if problem := r.admit(c, n); problem != "" {
			c.send(note{kind: noteBye, text: problem})
		} else {
			rank = n.n
		}
	}
	delete(r.channels, c)
	delete(r.ranks, rank)
	if r.released == 0 && rank >= 0 {
		delete(r.fences, rank)
		r.arrived--
	}
	r.release()
	select {
	case r.left <- struct{}{}:
	default:
	}
}

// admit seats the sender of a hello, or says why not.
func (r *root) admit(c *channel, hello note) (problem string) {
	switch rank := hello.n; {
	case hello.kind != noteHello || rank < 0:
		return errDamaged.Error()
	case hello.text != strconv.Itoa(r.size) || rank >= r.size:
		return fmt.Sprintf("this rank's size (LCI_SIZE) is %.20s, but rank 0's is %d", hello.text, r.size)
	case r.fences[rank] > 0:
		return fmt.Sprintf("another process has joined as rank %d: check LCI_RANK", rank)
	}
	r.ranks[hello.n] = c
	r.answer(hello.n, c, note{kind: noteFence})
	return ""
}

func (r *root) answer(rank int, c *channel, n note) {
	switch n.kind {
	case noteValue:
		n.n = rank
		r.fresh = append(r.fresh, n)
	case noteFence:
		if r.fences[rank]++; r.fences[rank] == r.released+1 {
			r.arrived++
		}
		r.release()
	case noteGet:
		var ok bool
		n.kind = noteMissing
		if n.text, ok = r.values[slot{n.n, n.key}]; ok {
			n.kind = noteValue
		}
		c.send(n)
	case noteAbsent:
		n.text = NameRanks(r.size, r.absent)
		if r.released == 0 && r.refused != nil && n.text != "" {
			n.text += fmt.Sprintf(" (a caller was turned away: %v)", r.refused)
		}
		c.send(n)
	case noteAbort:
		n.text = fmt.Sprintf("rank %d aborted the job with status %d: %.300s", rank, n.n, n.text)
		if own := r.ranks[0]; !r.closing && own != nil {
			r.dismiss(n)
			r.work.Go(func() {
				r.awaitOthers(time.Second)
				own.send(n) // last, since it ends this process
			})
		}
	}
}

func (r *root) absent(rank int) bool { return r.fences[rank] <= r.released }

// release ends the fence if every rank is in it, or one never will be.
func (r *root) release() {
	if r.arrived == r.size {
		r.listener.Close()
		r.broadcast(r.publish()...)
		r.released++
		r.arrived = 0
		for rank := range r.size {
			if !r.absent(rank) {
				r.arrived++
			}
		}
	}
	if r.released > 0 && r.arrived > 0 && len(r.ranks) < r.size && !r.failed && !r.closing {
		lost := NameLost(r.size, func(rank int) bool { return r.ranks[rank] == nil }, r.absent)
		if r.failed = lost != ""; r.failed {
			r.broadcast(note{kind: noteFailed, text: lost})
		}
	}
}

// publish makes the fresh values readable, and returns the notes that end the
// fence.
func (r *root) publish() []note {
	notes, bytes := r.fresh, 0
	r.fresh = nil
	for _, n := range notes {
		r.values[slot{n.n, n.key}] = n.text
		bytes += noteHeader + len(n.key) + len(n.text)
	}
	if bytes > maxPush {
		r.unsent, notes = append(r.unsent, notes...), nil
	}
	release := note{kind: noteRelease}
	if len(r.unsent) == 0 {
		release.n = 1
	}
	return append(notes, release)
}

func (r *root) broadcast(notes ...note) {
	for _, c := range r.ranks {
		c.send(notes...)
	}
}

// dismiss sends the last notes to all but rank 0.
func (r *root) dismiss(notes ...note) {
	r.closing = true
	for c := range r.channels {
		if c != r.ranks[0] {
			c.send(notes...)
		}
	}
}

// awaitOthers gives the other ranks some time to hang up.
func (r *root) awaitOthers(limit time.Duration) {
	for timeout := time.After(limit); ; {
		r.mu.Lock()
		open := len(r.channels)
		r.mu.Unlock()
		if open <= 1 {
			return
		}
		select {
		case <-r.left:
		case <-timeout:
			return
		}
	}
}

// close leaves every value with the ranks that stay. Ranks that close together
// are gone before that.
func (r *root) close(problem string) {
	r.listener.Close()
	r.mu.Lock()
	owing := len(r.unsent) > 0
	r.mu.Unlock()
	if owing {
		r.awaitOthers(100 * time.Millisecond)
	}
	bye := note{kind: noteBye, text: "rank 0 has left the job"}
	if problem != "" {
		bye.text = fmt.Sprintf("rank 0 gave up: %.1000s", problem)
	}
	r.mu.Lock()
	r.dismiss(append(r.unsent, bye)...)
	r.mu.Unlock()
	r.awaitOthers(patience)
	r.mu.Lock()
	for c := range r.channels {
		c.conn.Close()
	}
	r.mu.Unlock()
	r.work.Wait()
}
