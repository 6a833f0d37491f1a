package proto

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
)

const (
	// dumpLines is the most operations of one sort that a dump lists.
	dumpLines = 100
	// dumpPatience is how long a dump waits for a single owner.
	dumpPatience = 200 * time.Millisecond
)

// Dump writes what each pending operation waits for.
func (rt *Runtime) Dump(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "lci: rank %d of %d\n", rt.rank, rt.size)
	for _, d := range rt.all() {
		text := make(chan string, 1)
		switch {
		case d.gone.Load():
			text <- "  closed\n"
		case d.owned:
			d.mail(func() { text <- d.describe() })
		default:
			d.lock()
			text <- d.describe()
			d.unlock()
		}
		fmt.Fprintf(&b, "device %d:\n", d.index)
		select {
		case s := <-text:
			b.WriteString(s)
		case <-time.After(dumpPatience):
			b.WriteString("  its single owner is not making progress\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (d *Device) describe() string {
	var b strings.Builder
	list(&b, d.receives.All(), func(n *match.Node[receive]) string {
		return fmt.Sprintf("%v %s: waits for a message", n.Item.st.Kind, describeKey(n.Key))
	})
	var ops []*op
	for _, o := range d.slots {
		if o.peer != nil && o.state != ended && o.parent == nil {
			ops = append(ops, o)
		}
	}
	list(&b, ops, func(o *op) string { return o.describe() + ": waits for " + o.awaited() })
	list(&b, d.unexpected.All(), func(n *match.Node[arrival]) string {
		return fmt.Sprintf("message of %d bytes %s: waits for a receive", n.Item.size, describeKey(n.Key))
	})
	list(&b, d.lanes.All(), func(n *match.Node[arrival]) string {
		return fmt.Sprintf("%v of %d bytes %s: waits for %s", n.Item.kind, n.Item.size, describeKey(n.Key), d.laneAwaits(n))
	})
	list(&b, d.runners, func(r *runner) string { return "handler " + describeKey(r.key) + ": is running" })
	if d.due() {
		b.WriteString("  handlers or completions wait for progress\n")
	}
	for _, p := range d.peers {
		if p.gone != nil {
			fmt.Fprintf(&b, "  rank %d is gone: %v\n", p.rank, p.gone.Err)
		}
	}
	if b.Len() == 0 {
		return "  nothing is pending\n"
	}
	return b.String()
}

func list[T any](b *strings.Builder, items []T, describe func(T) string) {
	for _, item := range items[:min(len(items), dumpLines)] {
		fmt.Fprintf(b, "  %s\n", describe(item))
	}
	if len(items) > dumpLines {
		fmt.Fprintf(b, "  and %d more\n", len(items)-dumpLines)
	}
}

func describeKey(k match.Key) string {
	rank, tag := fmt.Sprint("rank ", k.Rank), fmt.Sprint("tag ", k.Tag)
	if k.Rank == AnyRank {
		rank = "any rank"
	}
	if k.Tag == AnyTag {
		tag = "any tag"
	}
	text := "from " + rank + " with " + tag
	if k.Space&1 != 0 {
		text += " in a collective"
	}
	if k.Space>>1 != 0 {
		text += fmt.Sprint(" of team ", k.Space>>1)
	}
	return text
}

func (o *op) describe() string {
	rank := o.peer.rank
	switch {
	case o.class == access:
		return fmt.Sprintf("%v of %d bytes at offset %d on rank %d", o.st.Kind, o.st.Len, o.arg, rank)
	case o.class == collective:
		return fmt.Sprintf("%v of %d bytes to rank %d", cq.Collective, o.st.Len, rank)
	case o.seq != 0:
		return fmt.Sprintf("%v of %d bytes to rank %d with tag %d", o.st.Kind, o.st.Len, rank, o.tag)
	case o.kind == wire.Revoke:
		return fmt.Sprintf("%v of a region that rank %d uses", cq.Deregister, rank)
	}
	return fmt.Sprintf("transfer of %d bytes with rank %d", len(o.buf), rank)
}

func (o *op) awaited() string {
	p := o.peer
	switch {
	case p.conn == nil:
		return "a connection to that rank's device"
	case o.state == backlogged && p.offers[o.class] >= MaxOffers:
		return fmt.Sprintf("that rank to take some of the %d before it", MaxOffers)
	case o.state == backlogged:
		return "room, which that rank makes by its progress"
	case o.state != offered:
		return "its data to move"
	case o.kind == wire.Send:
		return "a matching receive"
	case o.class == active:
		return "a handler or queue to take it"
	}
	return "that rank's progress"
}

func (d *Device) laneAwaits(n *match.Node[arrival]) string {
	switch route := d.route(n.Key); {
	case n.Item.pulling:
		return "its payload"
	case route.IsZero():
		return "a handler or queue for its tag"
	case n.Older() != nil:
		return "the message before it"
	case route.Queue != nil:
		return "its queue to be drained"
	}
	return "handlers to catch up"
}
