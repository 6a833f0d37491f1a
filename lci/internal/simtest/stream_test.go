package simtest

import (
	"slices"
)

// A streamName is what the promise of order applies to.
type streamName struct {
	src, dst, device int
	tag              uint64
	active           bool
}

// A stream checks that its messages arrive once, whole and in order.
type stream struct {
	streamName
	sent     []*op // in the order posted, without those that were withdrawn
	receipts []receipt
	// withdrawals counts the messages that were taken back.
	withdrawals int
	// dry says that a receive has failed because the source is gone.
	dry       bool
	inHandler bool
}

// A receipt is one message as it arrived.
type receipt struct {
	order     int // of the receive among receives, or of the delivery
	size, got int // the true length, and how much of it there was room for
	sum       uint32
	probed    int // the length that a probe gave, or -1
}

func (w *world) stream(name streamName) *stream {
	s := w.byName[name]
	if s == nil {
		s = &stream{streamName: name}
		w.byName[name], w.streams = s, append(w.streams, s)
	}
	return s
}

func (s *stream) add(o *op) {
	s.sent = append(s.sent, o)
	o.undo = func() {
		s.sent = slices.DeleteFunc(s.sent, func(other *op) bool { return other == o })
		s.withdrawals++
	}
}

// lossy reports whether the stream may have lost messages: its receiver has
// left early, or its sender without delivering all.
func (w *world) lossy(s *stream) bool {
	v := w.victim
	return v != nil && (v.id == s.dst || v.id == s.src && (v.killed || v.closeErr != nil))
}

// awaited reports whether more of the stream has to come.
func (w *world) awaited(s *stream) bool {
	if w.lossy(s) && (s.active || s.dry || w.victim.id == s.dst) {
		return false
	}
	return len(s.receipts) < len(s.sent)
}

func (w *world) checkStream(s *stream) {
	slices.SortFunc(s.receipts, func(a, b receipt) int { return a.order - b.order })
	lossy, sent := w.lossy(s), s.sent
	for i, r := range s.receipts {
		next := slices.IndexFunc(sent, func(o *op) bool { return o.size == r.size && checksum(contents(o.id, r.got)) == r.sum })
		if next < 0 || next > 0 && !lossy {
			w.failf("stream %+v: arrival %d, of %d bytes, is corrupt, repeated or out of order; still due were %v", s.streamName, i, r.size, sent[:min(len(sent), 3)])
			return
		}
		if r.probed >= 0 && r.probed != r.size && !lossy && s.withdrawals == 0 {
			w.failf("%v: was probed as %d bytes", sent[next], r.probed)
		}
		sent = sent[next+1:]
	}
	if len(sent) > 0 && !lossy {
		w.failf("%v: never arrived", sent[0])
	}
}
