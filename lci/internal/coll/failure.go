package coll

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/handlers"
	"github.com/golci/golci/lci/internal/proto"
)

// A failure ends a team's collectives from one of them on. Whoever waits for a
// rank that has failed is told by that rank, or finds it dead, and so fails in
// turn.
type failure struct {
	from uint64
	// cause is what this rank met with, and err what its collectives return.
	cause, err error
	// notice tells another rank.
	notice []byte
}

// noticeHead is the size of a notice's first collective to fail, world rank to
// blame and index in causes. The cause's text follows.
const noticeHead = 13

// noticeTag names the active message that carries notices. Each device has its
// own, because a handler on device 0 serves the others too.
func (t *Team) noticeTag() uint64 { return uint64(t.ch.Device.Index()) }

// causes are the errors that keep their identity in a notice.
var causes = []error{ErrAbandoned, proto.ErrPeerClosed}

func (t *Team) broken(seq uint64) bool {
	f := t.failure.Load()
	return f != nil && f.from <= seq
}

// fail breaks the team from the collective seq on. It makes the messages of
// those collectives end soon, without waiting for them.
func (t *Team) fail(seq uint64, cause error) {
	if t.layout.Load() == nil {
		seq = surveySeq // the neighbours are not all known
	}
	if t.broken(seq) {
		return
	}
	f := &failure{from: seq, cause: cause, err: cause}
	blame, ok := errors.AsType[*proto.PeerError](cause)
	if !ok {
		blame = &proto.PeerError{Rank: t.ch.Group.World(t.ch.Group.Rank()), Err: ErrAbandoned}
		if !errors.Is(cause, proto.ErrClosed) {
			f.err = blame
		}
	}
	f.notice = binary.LittleEndian.AppendUint64(nil, seq)
	f.notice = binary.LittleEndian.AppendUint32(f.notice, uint32(blame.Rank))
	f.notice = append(f.notice, byte(slices.IndexFunc(causes, func(c error) bool { return errors.Is(blame.Err, c) })))
	f.notice = append(f.notice, blame.Err.Error()...)

	t.mu.Lock()
	first, neighbours := !t.broken(seq), slices.Clone(t.neighbours)
	if first {
		t.failure.Store(f)
	}
	t.mu.Unlock()
	if first {
		t.tell(neighbours, f)
		t.ch.Revoke(seq, f.err)
	}
}

// lose takes the failure of a message to or from peer.
func (t *Team) lose(seq uint64, peer int, err error) {
	if errors.Is(err, proto.ErrTruncated) {
		return // its header will not agree
	}
	// A peer that has failed and then closed is not to blame.
	t.heed(t.ch.Peek(peer, proto.LastingTag, false))
	t.fail(seq, err)
}

// tell sends the notice of f to ranks, which it reorders. Each gets it as an
// active message, and before that as one that lose can see without waiting for
// the handler to run.
func (t *Team) tell(ranks []int, f *failure) {
	slices.Sort(ranks)
	for _, rank := range slices.Compact(ranks) {
		t.ch.Tell(cq.Send, rank, proto.LastingTag, f.notice)
		t.ch.Tell(cq.PutB, rank, t.noticeTag(), f.notice)
	}
}

func (t *Team) onNotice(m handlers.Message) {
	if t.heed(m.Data); m.Rank >= 0 {
		t.ch.Peek(m.Rank, proto.LastingTag, true)
	}
	if f := t.failure.Load(); f != nil {
		t.ch.Revoke(f.from, f.err) // drops what the rank had sent before
	}
}

func (t *Team) heed(notice []byte) {
	if len(notice) < noticeHead {
		return
	}
	blame := &proto.PeerError{Rank: int(binary.LittleEndian.Uint32(notice[8:])), Err: errors.New(string(notice[noticeHead:]))}
	if i := int(notice[noticeHead-1]); i < len(causes) {
		blame.Err = causes[i]
	}
	t.fail(binary.LittleEndian.Uint64(notice), blame)
}
