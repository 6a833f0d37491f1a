package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/pool"
)

// A Post is one operation of a batch; see lci.BatchOp.
type Post struct {
	Kind       cq.Kind
	Rank       int
	Tag        uint64
	Data       []byte
	Packet     pool.Packet
	Completion cq.Completion
	Value      any
	Result     Result
}

// Batch posts n operations under one lock, up to the first that is not accepted.
func (e *Endpoint) Batch(n int, at func(int) *Post, opts []Option) (done int, err error) {
	f, err := options(opts).check(queued | alwaysSignal | grow)
	if err != nil {
		return 0, err
	}
	d := e.Device
	d.lock()
	for ; done < n; done++ {
		post := at(done)
		if post.Result, err = e.postBatched(post, f|batched); err != nil || post.Result == Retry {
			break
		}
	}
	d.leave()
	return done, err
}

func (e *Endpoint) postBatched(post *Post, f flags) (Result, error) {
	d := e.Device
	switch post.Kind {
	case cq.Recv:
		if _, err := e.postRecv(post.Rank, post.Tag, post.Data, post.Completion, f, post.Value); err != nil {
			return 0, err
		}
		return Posted, nil
	case cq.PutB:
		return e.putB(post.Rank, post.Tag, post.Packet, post.Completion, f, options{WithValue(post.Value)})
	case cq.Send, cq.PutMD:
	default:
		return 0, invalid("a batch cannot hold a post of kind %v", post.Kind)
	}
	rank, space := e.target(post.Rank)
	if rank < 0 || post.Tag == AnyTag {
		return 0, e.badTarget(post.Rank)
	}
	p := d.peer(rank)
	if frame, c := e.route(post.Kind); f&alwaysSignal == 0 && d.eager(p, frame, c, space, post.Tag, post.Data) {
		d.dirty = true
		return Done, nil
	}
	return d.post(e.message(p, post.Kind, space, post.Rank, post.Tag, post.Data), post.Completion, f, options{WithValue(post.Value)})
}
