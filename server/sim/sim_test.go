package sim_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/sim"
)

// A device is an Owner that notes what it is told.
type device struct {
	server.Port
	server.Server
	rank   int
	conn   server.Conn // the last linked
	log    []string
	onWake func()
}

func (d *device) Greeting() []byte { return fmt.Append(nil, "from ", d.rank) }

func (d *device) Linked(peer, index int, c server.Conn, greeting []byte) {
	d.conn, d.log = c, append(d.log, fmt.Sprintf("linked %d on %d %s", peer, index, greeting))
}

func (d *device) Lost(peer int, _ error) { d.log = append(d.log, fmt.Sprint("lost ", peer)) }
func (d *device) Wake()                  { d.onWake() }

func open(t *testing.T, job *sim.Job, rank int) *device {
	d := &device{rank: rank}
	port, err := job.Network(rank).Open(0, d)
	require.NoError(t, err)
	d.Port, d.Server = port, port.Servers()[0]
	return d
}

func pair(t *testing.T, cfg sim.Config) (a, b *device) {
	job := sim.New(2, cfg)
	a, b = open(t, job, 0), open(t, job, 1)
	a.Dial(1)
	a.conn.Start()
	b.conn.Start()
	return a, b
}

func (d *device) poll() (ev server.Events) {
	d.Poll(&ev)
	return ev
}

func (d *device) register(n int, access server.Access) ([]byte, server.Memory) {
	buf := make([]byte, n)
	m, _ := d.Register(buf, access)
	return buf, m
}

func TestDial(t *testing.T) {
	job := sim.New(5, sim.Config{Host: func(rank int) int { return rank % 2 }, Remote: sim.Link{Bulk: server.Tokens}})
	require.Equal(t, job.Network(0).Host(), job.Network(2).Host())
	require.NotEqual(t, job.Network(0).Host(), job.Network(1).Host())
	a := open(t, job, 0)
	for peer := 1; peer <= 3; peer++ {
		a.Dial(peer)
	}
	require.Empty(t, a.log, "the peers have not opened")
	b := open(t, job, 1)
	b.Dial(0)
	require.Equal(t, server.Tokens, a.conn.Caps().Bulk)
	c := open(t, job, 2)
	require.NoError(t, job.Network(3).Close())
	job.Kill(4)
	a.Dial(4)
	require.NoError(t, c.Port.Close())
	job.Kill(1)
	require.Equal(t, []string{"linked 1 on 1 from 1", "linked 2 on 0 from 2", "lost 3", "lost 4", "lost 2", "lost 1"}, a.log)
	require.Equal(t, []string{"linked 0 on 1 from 0", "lost 0"}, b.log)
	require.Equal(t, []string{"linked 0 on 0 from 0"}, c.log)
}

func TestAbort(t *testing.T) {
	job := sim.New(3, sim.Config{})
	a, _ := open(t, job, 0), open(t, job, 1)
	a.Dial(1)
	job.Network(2).Abort(7, "why")
	job.Network(1).Abort(8, "later")
	require.Equal(t, &sim.Abort{Rank: 2, Status: 7, Reason: "why"}, job.Aborted())
	require.Equal(t, "lost 1", a.log[1])
}

func TestStateGrowsWithPairs(t *testing.T) {
	const size = 4096
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before, job := heap(), sim.New(size, sim.Config{})
	for rank := range size {
		open(t, job, rank).Dial((rank + 1) % size)
	}
	require.Less(t, (heap()-before)/size, 4<<10, "bytes per rank")
	require.Equal(t, size, job.Usage().Pairs)
}

// faultyRun returns what happens to frames and Reads under the given faults.
func faultyRun(t *testing.T, seed uint64, faults sim.Faults) (log []string) {
	a, b := pair(t, sim.Config{Seed: seed, Local: sim.Link{Bulk: server.RMA, Mapper: true}, Faults: faults})
	for i := range uint64(50) {
		local, m := a.register(10, server.LocalWrite)
		_, remote := b.register(10, server.RemoteRead)
		var mapped []byte
		if m != nil && remote != nil {
			if key := remote.AppendKey(nil, b.conn); key != nil {
				a.conn.Transfer(&server.Transfer{ID: i, Local: local, Memory: m, Key: key})
				mapped, _ = a.conn.(server.Mapper).Map(key, 10)
			}
		}
		log = append(log, fmt.Sprint(len(mapped), a.conn.Send(0, i, nil), a.poll(), b.poll()))
	}
	return log
}

func TestFaultsAreSeeded(t *testing.T) {
	require.Equal(t, faultyRun(t, 1, sim.Faults{}), faultyRun(t, 2, sim.Faults{}))
	for _, faults := range []sim.Faults{{Refuse: .3}, {Partial: .3}, {Delay: .3}, {FailRegister: .3}, {NoKey: .3}, {NoMap: .3}, {FailTransfer: .3}} {
		require.Equal(t, faultyRun(t, 1, faults), faultyRun(t, 1, faults), "%+v", faults)
		require.NotEqual(t, faultyRun(t, 1, faults), faultyRun(t, 2, faults), "%+v", faults)
	}
}

func TestBodyExpires(t *testing.T) {
	a, b := pair(t, sim.Config{})
	a.conn.Send(0, 0, []byte("abc"))
	require.Empty(t, b.poll().Frames, "the frame was not flushed")
	a.Flush()
	body := b.poll().Frames[0].Body
	require.Equal(t, "abc", string(body))
	b.poll()
	require.Equal(t, "\xdb\xdb\xdb", string(body))
}

func TestMisusePanics(t *testing.T) {
	type scene struct {
		a, b   *device
		t      server.Transfer // a sound Read
		remote server.Memory
	}
	for want, spoil := range map[string]func(*scene){
		"two callers at once": func(s *scene) {
			s.b.poll()
			s.b.onWake = func() { s.a.Flush() }
			s.b.Arm(new(server.Sleep))
			s.a.conn.Send(0, 0, nil)
		},
		"after its Memory was closed": func(s *scene) { s.remote.Close() },
		"lacks the right":             func(s *scene) { s.t.Op = server.Write },
		"outside remote memory":       func(s *scene) { s.t.Offset = 1 },
		"outside its Memory":          func(s *scene) { s.t.Local = make([]byte, 1) },
		"lacks LocalWrite":            func(s *scene) { s.t.Local, s.t.Memory = s.a.register(1, 0) },
		"not made for this":           func(s *scene) { s.t.Key = s.t.Memory.AppendKey(nil, s.a.conn) },
		"does not offer":              func(s *scene) { s.t.Op = server.Send },
		"under a local transfer":      func(s *scene) { s.a.conn.Transfer(&s.t); s.t.Memory.Close() },
		"exceeds MaxFrame":            func(s *scene) { s.a.conn.Send(0, 0, make([]byte, 1<<20)) },
		"before its Down":             func(s *scene) { s.a.Drop(1) },
		"after Close":                 func(s *scene) { s.a.Port.Close() },
	} {
		var s scene
		s.a, s.b = pair(t, sim.Config{Local: sim.Link{Bulk: server.RMA}})
		s.t.Local, s.t.Memory = s.a.register(10, server.LocalWrite)
		_, s.remote = s.b.register(10, server.RemoteRead)
		s.t.Key = s.remote.AppendKey(nil, s.b.conn)
		func() {
			defer func() { require.Contains(t, fmt.Sprint(recover()), want) }()
			spoil(&s)
			s.a.conn.Transfer(&s.t)
			s.a.poll()
		}()
	}
}
