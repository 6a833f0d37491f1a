package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/pool"
)

// PutCopy posts a PutB of a copy of data. It takes a packet only if the message
// cannot leave at once.
func (e *Endpoint) PutCopy(dst int, tag uint64, data []byte, opts []Option) (Result, error) {
	f, err := options(opts).check(queued | blocking)
	if err != nil {
		return 0, err
	}
	rank, space := e.target(dst)
	if rank < 0 || tag == AnyTag {
		return 0, e.badTarget(dst)
	}
	if len(data) > pool.MaxSize {
		return 0, invalid("PutCopy takes at most %d bytes, not %d: use PutMD", pool.MaxSize, len(data))
	}
	d := e.Device
	frame, c := e.route(cq.PutB)
	d.lock()
	if p := d.peer(rank); d.eager(p, frame, c, space, tag, data) {
		d.dispatchTo(p, f&blocking != 0 && !d.attended())
		return Done, nil
	}
	packet, _ := d.Pool.Get(len(data)) // the size was checked
	copy(packet.Bytes(), data)
	result, err := e.putB(dst, tag, packet, nil, f, opts)
	_ = packet.Release() // stale, if it was accepted
	return result, err
}
