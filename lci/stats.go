package lci

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"sync"

	"github.com/golci/golci/lci/internal/proto"
)

// Counters measures the traffic of a device, or its share that went through
// one server or to one peer. Bytes are payload, without headers.
type Counters struct {
	// Sent and Received count sends, active messages, notifications and the
	// messages of collectives.
	Sent, SentBytes         uint64
	Received, ReceivedBytes uint64
	// Puts, Gets and Atomics count the successful accesses that this rank made.
	Puts, PutBytes uint64
	Gets, GetBytes uint64
	Atomics        uint64
	// Retries counts the posts that said Retry.
	Retries uint64
	// Backlog is the number of posts that wait for room now.
	Backlog int
	// Unmatched is the number of messages that wait for a receive or a handler
	// now, and HeldBytes what such messages take of [Config.Budget].
	Unmatched, HeldBytes int
}

// PeerStats is the traffic between one device and one rank.
type PeerStats struct {
	Rank int
	// Server carries the data: "self" to this rank, and empty until connected.
	Server string
	Counters
}

// DeviceStats is the traffic of one device.
type DeviceStats struct {
	Device int
	Counters
	// Packets is the number that are out of the device's pool.
	Packets int
	Servers map[string]Counters
	// Peers lists the ranks that the device has dealt with, in order.
	Peers []PeerStats
}

// Stats returns the device's counters.
func (d *Device) Stats() DeviceStats { return deviceStats(d.ep.Device.Stats()) }

// Stats returns the counters of all devices. A single-owner device gives them
// as of its owner's last progress after an earlier call.
func (rt *Runtime) Stats() []DeviceStats {
	var all []DeviceStats
	for _, s := range rt.rt.Stats() {
		all = append(all, deviceStats(s))
	}
	return all
}

func deviceStats(s proto.Stats) DeviceStats {
	out := DeviceStats{Device: s.Device, Packets: s.Packets, Servers: map[string]Counters{}}
	for _, p := range s.Peers {
		out.Peers = append(out.Peers, PeerStats{p.Rank, p.Server, Counters(p.Counters)})
		out.Counters = Counters(p.Plus(proto.Counters(out.Counters)))
		if p.Server != "" {
			out.Servers[p.Server] = Counters(p.Plus(proto.Counters(out.Servers[p.Server])))
		}
	}
	return out
}

// Var returns [Runtime.Stats] as a variable for expvar.Publish.
func (rt *Runtime) Var() interface{ String() string } { return statsVar{rt} }

type statsVar struct{ rt *Runtime }

func (v statsVar) String() string {
	text, _ := json.Marshal(v.rt.Stats()) // numbers and strings cannot fail
	return string(text)
}

// Dump writes what each pending operation waits for, for a job that seems
// stuck. [Config.DumpSignal] asks for the same from outside.
func (rt *Runtime) Dump(w io.Writer) error { return rt.rt.Dump(w) }

// dumpOn dumps to standard error at each sig, until stop is called.
func (rt *Runtime) dumpOn(sig os.Signal) (stop func()) {
	if sig == nil {
		return func() {}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, sig)
	go func() {
		for range signals {
			_ = rt.Dump(os.Stderr) // there is nowhere else to report to
		}
	}()
	return sync.OnceFunc(func() {
		signal.Stop(signals)
		close(signals)
	})
}
