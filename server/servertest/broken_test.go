package servertest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
	"github.com/golci/golci/server/tcp"
)

// A flaw replaces some methods of a sound server and its connections.
type flaw struct {
	caps     func(*server.Caps)
	send     func(c server.Conn, head uint32, tag uint64, body []byte) bool
	transfer func(server.Conn, *server.Transfer) bool
	shut     func(server.Conn, error)
	flush    func(server.Server) bool
	polled   func(*server.Events) // edits one Poll's events
	arm      func(server.Server, *server.Sleep) bool
	link     func()
}

type flawedServer struct {
	server.Server
	flaw
	own server.Events
}

type flawedConn struct {
	server.Conn
	flaw
}

func (s *flawedServer) Link(ctx context.Context, peer int, sock net.Conn) (server.Conn, error) {
	if s.link != nil {
		s.link()
	}
	c, err := s.Server.Link(ctx, peer, sock)
	return flawedConn{c, s.flaw}, err
}

func (s *flawedServer) Flush() bool {
	if s.flush != nil {
		return s.flush(s.Server)
	}
	return s.Server.Flush()
}

func (s *flawedServer) Poll(ev *server.Events) {
	s.own.Reset()
	s.Server.Poll(&s.own)
	if s.polled != nil {
		s.polled(&s.own)
	}
	ev.Frames, ev.Done, ev.Down = append(ev.Frames, s.own.Frames...), append(ev.Done, s.own.Done...), append(ev.Down, s.own.Down...)
}

func (s *flawedServer) Arm(sleep *server.Sleep) bool {
	if s.arm != nil {
		return s.arm(s.Server, sleep)
	}
	return s.Server.Arm(sleep)
}

func (c flawedConn) Caps() server.Caps {
	caps := c.Conn.Caps()
	if c.caps != nil {
		c.caps(&caps)
	}
	return caps
}

func (c flawedConn) Send(head uint32, tag uint64, body []byte) bool {
	if c.send != nil {
		return c.send(c.Conn, head, tag, body)
	}
	return c.Conn.Send(head, tag, body)
}

func (c flawedConn) Transfer(t *server.Transfer) bool {
	if c.transfer != nil {
		return c.transfer(c.Conn, t)
	}
	return c.Conn.Transfer(t)
}

func (c flawedConn) Shut(cause error) {
	if c.shut != nil {
		c.shut(c.Conn, cause)
		return
	}
	c.Conn.Shut(cause)
}

// editTransfers changes each transfer on its way to the server.
func editTransfers(edit func(*server.Transfer)) flaw {
	return flaw{transfer: func(c server.Conn, t *server.Transfer) bool {
		edited := *t
		edit(&edited)
		return c.Transfer(&edited)
	}}
}

func runCheck(t *testing.T, name string, cfg Config, want string) {
	if cfg.Slow = 4; want == "waited" || want == "leak" {
		cfg.Timeout = 200 * time.Millisecond
	}
	i := slices.IndexFunc(checks, func(c check) bool { return c.name == name })
	require.ErrorContains(t, checks[i].run(cfg), want)
}

func TestCatchesBrokenServers(t *testing.T) {
	var lent []server.Frame
	for _, c := range []struct {
		name, check, want string
		flaw              flaw
	}{
		{"tiny frames", "Caps", "MaxFrame", flaw{caps: func(c *server.Caps) { c.MaxFrame = 100 }}},
		{"narrow tags", "Sizes", "tag", flaw{send: func(c server.Conn, head uint32, tag uint64, body []byte) bool {
			return c.Send(head, tag<<1>>1, body)
		}}},
		{"largest frame cut", "Sizes", "393215 bytes", flaw{send: func(c server.Conn, head uint32, tag uint64, body []byte) bool {
			return c.Send(head, tag, body[:min(len(body), c.Caps().MaxFrame-1)])
		}}},
		{"reordering", "ManyPeers", "has head", flaw{polled: func(ev *server.Events) { slices.Reverse(ev.Frames) }}},
		{"drops when full", "BackPressure", "does not poll", flaw{send: func(c server.Conn, head uint32, tag uint64, body []byte) bool {
			c.Send(head, tag, body)
			return true
		}}},
		{"idle Flush", "Flush", "waited", flaw{flush: func(server.Server) bool { return false }}},
		{"bodies reused by Send", "BodyLifetime", "before the next Poll", flaw{
			polled: func(ev *server.Events) {
				if len(ev.Frames) > 0 && ev.Frames[0].Peer == 0 {
					for i := range ev.Frames {
						ev.Frames[i].Body = bytes.Clone(ev.Frames[i].Body)
					}
					lent = slices.Clone(ev.Frames)
				}
			},
			send: func(c server.Conn, head uint32, tag uint64, body []byte) bool {
				for _, f := range lent {
					clear(f.Body)
				}
				return c.Send(head, tag, body)
			}}},
		{"last byte missing", "Transfers", "right bytes", editTransfers(func(t *server.Transfer) { t.Local = t.Local[:max(len(t.Local)-1, 1)] })},
		{"whole words only", "Transfers", "outside its range", editTransfers(func(t *server.Transfer) { t.Local = t.Local[:(len(t.Local)+7)&^7] })},
		{"narrow tokens", "TokenOrder", "right bytes", editTransfers(func(t *server.Transfer) { t.Token = uint64(uint32(t.Token)) })},
		{"Done twice", "ManyTransfers", "not open", flaw{polled: func(ev *server.Events) { ev.Done = append(ev.Done, ev.Done...) }}},
		{"no wake-up for frames", "WakeForFrames", "waited", flaw{arm: func(s server.Server, sleep *server.Sleep) bool {
			defer func() { sleep.Readable = nil }()
			return s.Arm(sleep)
		}}},
		{"no wake-up for room", "WakeForRoom", "waited", flaw{arm: func(s server.Server, sleep *server.Sleep) bool {
			defer func() { sleep.Writable = nil }()
			return s.Arm(sleep)
		}}},
		{"Arm ignores work", "ArmSeesWork", "waited", flaw{arm: func(s server.Server, sleep *server.Sleep) bool { return s.Arm(sleep) || true }}},
		{"never sleeps", "IdleSleep", "waited", flaw{arm: func(server.Server, *server.Sleep) bool { return false }}},
		{"cause lost", "Shut", "Shut was given", flaw{shut: func(c server.Conn, _ error) { c.Shut(errors.New("down")) }}},
		{"Down twice", "Shut", "after its Down", flaw{polled: func(ev *server.Events) { ev.Down = append(ev.Down, ev.Down...) }}},
		{"transfers forgotten", "PeerCloses", "before the Dones", flaw{polled: func(ev *server.Events) {
			ev.Done = slices.DeleteFunc(ev.Done, func(d server.Done) bool { return d.Err != nil })
		}}},
		{"failure hidden", "PeerCloses", "right bytes", flaw{polled: func(ev *server.Events) {
			for i := range ev.Done {
				ev.Done[i].Err = nil
			}
		}}},
		{"descriptor leak", "Leaks", "leak", flaw{link: func() {
			f, _ := os.Open(os.DevNull)
			t.Cleanup(func() { f.Close() })
		}}},
		{"goroutine leak", "Leaks", "leak", flaw{link: func() { go func() { <-t.Context().Done() }() }}},
		{"allocation", "Allocations", "allocates", flaw{send: func(c server.Conn, head uint32, tag uint64, body []byte) bool {
			return c.Send(head, tag, bytes.Clone(body))
		}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			runCheck(t, c.check, Config{Driver: server.Driver{Name: tcp.Name, Open: func(o server.Options) (server.Server, error) {
				s, err := tcp.Open(o)
				return &flawedServer{Server: s, flaw: c.flaw}, err
			}}}, c.want)
		})
	}
}

// A flawedNetwork gives a flaw to the connections of a simulated network.
type flawedNetwork struct {
	server.Network
	flaw flaw
}

type flawedOwner struct {
	server.Owner
	flaw flaw
}

func (n flawedNetwork) Open(device int, owner server.Owner) (server.Port, error) {
	return n.Network.Open(device, flawedOwner{owner, n.flaw})
}

func (o flawedOwner) Linked(peer, index int, c server.Conn, greeting []byte) {
	o.Owner.Linked(peer, index, flawedConn{c, o.flaw}, greeting)
}

func TestCatchesFalseDurable(t *testing.T) {
	runCheck(t, "Durable", Config{Networks: func(size int) (networks []server.Network) {
		job := sim.New(size, sim.Config{Faults: sim.Faults{Delay: 0.5}})
		for rank := range size {
			networks = append(networks, flawedNetwork{job.Network(rank), flaw{caps: func(c *server.Caps) { c.Durable = true }}})
		}
		return networks
	}}, "flushed before Close")
}
