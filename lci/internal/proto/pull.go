package proto

import (
	"fmt"

	"github.com/golci/golci/lci/internal/wire"
	"github.com/golci/golci/server"
)

const (
	// maxTransfers bounds the transfers that a device opens to one peer on its
	// own account. The peer's pulls open at most as many again.
	maxTransfers = 16
	// dataPerPoll bounds the Data frames to one peer between two polls.
	dataPerPoll = 1 << 20
)

// bulk is the state of an op whose buffer moves apart from its first frame:
//
//   - a pull brings the payload of the peer's offer here, by reads, by posted
//     tokens, or in Data frames;
//   - a piece is the sender's side of the last two;
//   - a leased put or get is a plain write or read.
type bulk struct {
	// remote is the ID of the offer being pulled, or the sink of a piece.
	remote uint64
	// source locates the remote bytes. Its Chunk is zero if they go in frames.
	source wire.Bulk
	move   server.Op
	// asked counts the bytes handed to the server, or come in frames.
	asked int
	// open counts the transfers that the server has, and failed is their error.
	open   int
	failed error

	memory server.Memory
	pin    *pin // which memory belongs to, unless it is the op's own
}

func (d *Device) newPull(p *peer, id uint64, from *wire.Bulk, into []byte, then func(*Device, *op, error)) *op {
	o := d.newOp(p, 0, answers)
	o.remote, o.buf, o.then = id, into, then
	o.source = wire.Bulk{Chunk: from.Chunk, Offset: from.Offset, Key: append(o.source.Key, from.Key...)}
	return o
}

func (d *Device) startPull(o *op) {
	p := o.peer
	switch {
	case p.gone != nil:
		d.finish(o, p.gone)
	case len(o.buf) == 0:
		d.pulledAll(o)
	default:
		o.move = server.Read
		if len(o.source.Key) == 0 {
			o.move = server.Receive
		}
		d.enqueueTransfer(o)
	}
}

func (d *Device) enqueueTransfer(o *op) {
	p := o.peer
	o.state = moving
	if p.pulls.first != nil || p.conn == nil || !d.advance(o) {
		p.pulls.push(o)
		d.stall(p)
	}
}

// pulledAll ends a pull that has its bytes.
func (d *Device) pulledAll(o *op) {
	d.answer(o.peer, o.remote, wire.OK, nil)
	d.finish(o, nil)
}

// advance starts the transfers of a pull or a leased access, and reports
// whether all are started.
func (d *Device) advance(o *op) bool {
	p := o.peer
	needs := server.RMA
	if o.move == server.Receive {
		needs = server.Tokens
	}
	if o.source.Chunk > 0 && o.memory == nil && (p.caps.Bulk != needs || !d.register(o, server.LocalWrite)) {
		o.source.Chunk = 0
	}
	if o.source.Chunk == 0 {
		d.sendPull(o, wire.Pull{Len: uint64(len(o.buf)), Sink: o.id})
		return true
	}
	for o.asked < len(o.buf) && o.failed == nil {
		n := min(len(o.buf)-o.asked, o.source.Chunk, p.caps.MaxTransfer)
		token := (d.lastToken + 1) % (1 << server.TokenBits)
		if p.transfers >= maxTransfers || !d.startTransfer(o, o.memory, o.buf[o.asked:][:n], token) {
			return false
		}
		if o.move == server.Receive {
			d.lastToken = token
			d.flush() // the buffer is posted before the peer hears of it
			d.sendPull(o, wire.Pull{Offset: uint64(o.asked), Len: uint64(n), Sink: token, Token: true})
		}
		p.transfers++
		o.asked += n
	}
	return true
}

func (d *Device) sendPull(o *op, pull wire.Pull) {
	d.scratch = pull.Append(d.scratch[:0])
	d.control(o.peer, wire.Head(wire.Pulled, 0), o.remote, d.scratch)
}

func (d *Device) startTransfer(o *op, memory server.Memory, local []byte, token uint64) bool {
	t := &d.transfer
	*t = server.Transfer{Op: o.move, ID: o.id, Local: local, Memory: memory, Key: o.source.Key, Offset: o.source.Offset + uint64(o.asked), Token: token}
	t.PeerBusy = o.peer.offers[tagged]+o.peer.offers[active]+o.peer.offers[collective] > 0
	ok := o.peer.conn.Transfer(t)
	if t.Local, t.Memory = nil, nil; ok {
		o.open++
		d.dirty = true
	}
	return ok
}

// resumeTransfers starts what it can of p's pulls and pieces.
func (d *Device) resumeTransfers(p *peer) (worked bool) {
	for o := p.pulls.first; o != nil; o = p.pulls.first {
		before := o.asked
		if !d.advance(o) {
			worked = worked || o.asked != before
			break
		}
		p.pulls.remove(o)
		worked = true
	}
	for o := p.pieces.first; o != nil; o = p.pieces.first {
		switch before := o.asked; {
		case o.source.Chunk == 0 && d.sendData(o):
			d.finish(o, nil)
			d.review(p)
		case o.source.Chunk > 0 && d.startTransfer(o, o.parent.memory, o.buf, o.remote):
			p.pieces.remove(o)
		default:
			return worked || o.asked != before
		}
		worked = true
	}
	return worked
}

// sendData sends more of o in frames, and reports whether that was all.
func (d *Device) sendData(o *op) bool {
	p, kind := o.peer, wire.Data
	if o.kind == wire.Send {
		kind = wire.More
	}
	for stop := min(len(o.buf), o.asked+dataPerPoll); o.asked < stop; {
		n := min(len(o.buf)-o.asked, p.caps.MaxFrame)
		if !d.send(p, wire.Head(kind, 0), o.remote, o.buf[o.asked:][:n]) {
			return false
		}
		o.asked += n
	}
	return o.asked == len(o.buf)
}

func (d *Device) onPull(p *peer, id uint64, body []byte) error {
	pull, err := wire.ParsePull(body)
	if err != nil {
		return err
	}
	from := d.find(p, id)
	if from == nil || from.state != offered || pull.Len == 0 || pull.Offset > uint64(len(from.buf)) || pull.Len > uint64(len(from.buf))-pull.Offset {
		return wire.ErrMalformed
	}
	if pull.Token && (from.memory == nil || p.caps.Bulk != server.Tokens || pull.Len > uint64(p.caps.MaxTransfer)) {
		return wire.ErrMalformed
	}
	o := d.newOp(p, 0, answers)
	from.adopt(o)
	o.state, o.move, o.remote, o.buf = moving, server.Send, pull.Sink, from.buf[pull.Offset:][:pull.Len]
	if pull.Token {
		o.source.Chunk = len(o.buf)
	}
	p.pieces.push(o)
	d.stall(p)
	return nil
}

func (d *Device) onData(p *peer, id uint64, body []byte) error {
	o := d.find(p, id)
	if o == nil || o.state != moving || o.kind != 0 || o.move == server.Send || o.list != nil || o.source.Chunk != 0 || len(body) > len(o.buf)-o.asked {
		return wire.ErrMalformed
	}
	if o.asked += copy(o.buf[o.asked:], body); o.asked == len(o.buf) {
		d.pulledAll(o)
	}
	return nil
}

// onDone handles the end of one transfer.
func (d *Device) onDone(id uint64, err error) {
	o := d.slots[uint32(id)]
	p := o.peer
	if o.open--; o.move != server.Send {
		p.transfers--
	}
	if err != nil && o.failed == nil {
		o.failed = err
		if o.move == server.Send || o.move == server.Receive {
			// The other side's transfer cannot be withdrawn. Going down ends o.
			d.shut(p, fmt.Errorf("a transfer failed: %w", err))
		}
	}
	switch {
	case o.open > 0:
	case o.move == server.Send || o.move == server.Receive:
		if o.failed == nil && o.move == server.Send {
			d.finish(o, nil)
		} else if o.failed == nil && o.asked == len(o.buf) {
			d.pulledAll(o)
		}
	case o.failed != nil:
		d.retryInFrames(o)
	case o.asked < len(o.buf):
	case o.kind == 0:
		d.pulledAll(o)
	default:
		d.finish(o, nil)
	}
}

// retryInFrames does again, with the peer's help, a read or write that failed.
func (d *Device) retryInFrames(o *op) {
	d.rt.cfg.Logger.Debug("transfer failed; using frames", "device", d.index, "peer", o.peer.rank, "cause", o.failed)
	d.leaveState(o)
	d.unregister(o)
	o.asked, o.failed, o.source.Chunk = 0, nil, 0
	if o.kind == 0 {
		d.enqueueTransfer(o)
		return
	}
	o.lease.leave()
	o.lease, o.unleased = nil, true
	d.submit(o)
}
