package proto

import (
	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/pool"
)

// PutParts posts a PutMD of several buffers. If they are small they go in the
// offer; otherwise the target fetches their sizes, and then each one.
func (e *Endpoint) PutParts(dst int, tag uint64, header []byte, parts [][]byte, comp cq.Completion, opts []Option) (Result, error) {
	f, err := options(opts).check(postOptions)
	if err != nil {
		return 0, err
	}
	rank, space := e.target(dst)
	if rank < 0 || tag == AnyTag {
		return 0, e.badTarget(dst)
	}
	if len(parts) > MaxParts {
		return 0, invalid("%d parts are past the limit of %d", len(parts), MaxParts)
	}
	all := append(append(make([][]byte, 0, 1+len(parts)), header), parts...)
	table := wire.AppendSizes(make([]byte, 0, wire.TableSize(len(all))), all)
	d := e.Device
	d.lock()
	o := e.message(d.peer(rank), cq.PutMD, space, dst, tag, header)
	o.kind, o.arg, o.buf, o.parts = wire.Parts, uint64(len(all)), table, all
	o.st.Len, o.st.Parts = o.size()-len(table), parts
	return d.post(o, comp, f, opts)
}

func (d *Device) onFetch(p *peer, id uint64, offer *wire.Offer) error {
	from := d.find(p, id)
	if from == nil || from.state != offered || from.kind != wire.Parts || offer.Arg > uint64(len(from.parts)) {
		return wire.ErrMalformed
	}
	o := d.newOp(p, wire.Reply, answers)
	from.adopt(o)
	if o.tag, o.buf = offer.ID, from.buf; offer.Arg > 0 {
		o.buf = from.parts[offer.Arg-1]
	}
	d.submit(o)
	return nil
}

// fetchParts gets the buffers of a Parts offer.
func (d *Device) fetchParts(a *arrival) {
	tableSize := wire.TableSize(int(a.nparts))
	if a.inline {
		inline, stored := a.data, a.packet
		a.packet = pool.Packet{}
		all, err := d.allocateParts(a, inline[:tableSize])
		inline = inline[tableSize:]
		for _, part := range all {
			inline = inline[copy(part, inline):]
		}
		_ = stored.Release() // the arrival owned it
		d.conclude(a, err)
		return
	}
	table := make([]byte, tableSize)
	d.fetchPart(a, 0, table, func(err error) {
		var all [][]byte
		if err == nil {
			all, err = d.allocateParts(a, table)
		}
		left := len(all) + 1
		arrived := func(failure error) {
			if err == nil {
				err = failure
			}
			if left--; left == 0 {
				d.conclude(a, err)
			}
		}
		for i, part := range all {
			d.fetchPart(a, i+1, part, arrived)
		}
		arrived(nil)
	})
}

func (d *Device) fetchPart(a *arrival, index int, into []byte, then func(error)) {
	o := d.newOp(a.peer, wire.Fetch, answers)
	o.tag, o.arg, o.buf = a.id, uint64(index), into
	o.then = func(_ *Device, _ *op, err error) { then(err) }
	d.submit(o)
}

// allocateParts gives a its buffers, and returns them with the header first.
func (d *Device) allocateParts(a *arrival, table []byte) ([][]byte, error) {
	sizes, err := wire.ParseSizes(table, a.size)
	if err != nil {
		return nil, err
	}
	all := make([][]byte, len(sizes))
	for i, size := range sizes {
		if all[i], err = d.allocate(a, size); err != nil {
			return nil, err
		}
	}
	a.data, a.parts = all[0], all[1:]
	return all, nil
}
