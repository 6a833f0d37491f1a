package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/golci/golci/internal/auth"
	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server"
)

// A card is what a rank publishes. Every rank puts one under hostKey, made as if
// the job had one host. If it has several, they put another under netKey.
type card struct {
	Version uint32           `json:"v"`
	Nonce   []byte           `json:"n,omitempty"` // rank 0 only
	Beacon  string           `json:"b,omitempty"` // see [Network.near]
	Choice  string           `json:"c,omitempty"` // empty if it has none
	Addrs   []netip.AddrPort `json:"a,omitempty"`
}

const (
	hostKey = "host"
	netKey  = "net"
)

// Open joins the mesh of a job, which the Network then owns, even after an
// error. All ranks call it. It takes five launcher operations on one host and
// nine on several, whatever the size of the job.
//
// A rank that has no usable server, or another one than its neighbours, fails
// only after the last fence, so that it leaves nobody waiting.
func Open(ctx context.Context, job bootstrap.Job, opts Options) (*Network, error) {
	n := &Network{
		opts: opts, job: job, host: cmp.Or(hostID(), hostOf(0)),
		nonce:   make([]byte, 32),
		devices: make(map[int]*device),
		addrs:   make(map[int][]netip.AddrPort),
	}
	rand.Read(n.nonce)
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	if err := n.open(ctx); err != nil {
		n.reportShortage(err)
		n.Close()
		return nil, explain(err)
	}
	if n.plan.Notice != "" && n.Rank() == 0 {
		opts.Notice(n.plan.Notice)
	}
	opts.Logger.Info("joined the job", "rank", n.Rank(), "size", n.Size(), "launcher", job.Launcher(),
		"operations", job.Operations(), "local", n.plan.Local, "remote", n.plan.Remote, "nics", n.plan.NICs)
	return n, nil
}

func (n *Network) open(ctx context.Context) error {
	describe := sync.OnceValue(choose.Describe)
	var unfit error // why this rank cannot take part
	n.plan, unfit = choose.Choose(describe, n.opts.Request(true))
	if n.Size() == 1 {
		return unfit
	}

	// These names need to last only until every rank has looked for them.
	var signs names
	defer signs.release()
	mine := card{Beacon: n.host}
	if abstractSockets {
		mine.Beacon = rand.Text()
		if _, err := signs.claim(mine.Beacon); err != nil {
			return err
		}
	}
	if n.Rank() == 0 {
		mine.Nonce = n.nonce
	}
	var tcp listeners
	defer func() { tcp.close() }()
	if unfit == nil {
		tcp, unfit = n.listenTCP()
	}
	others, err := n.exchange(ctx, hostKey, &mine, tcp, unfit)
	if err != nil {
		return err
	}
	if first, ok := others[0]; ok {
		n.nonce = first.Nonce
	}
	if err := n.listenUnix(); err != nil {
		return err
	}
	oneHost, err := n.oneHost(ctx, others, &signs)
	if err != nil {
		return err
	}

	if !oneHost {
		// A rank that has died looks like one on another host. This fence fails
		// then, before anything listens beyond loopback.
		if err := n.job.Fence(ctx); err != nil {
			return err
		}
		stop, err := n.nameHost(ctx)
		if err != nil {
			return fmt.Errorf("finding the ranks on this host: %w", err)
		}
		defer stop()
		tcp.close()
		tcp, mine = nil, card{}
		if n.plan, unfit = choose.Choose(describe, n.opts.Request(false)); unfit == nil {
			n.claimSlot()
			tcp, unfit = n.listenTCP()
		}
		if others, err = n.exchange(ctx, netKey, &mine, tcp, unfit); err != nil {
			return err
		}
	}
	if unfit != nil {
		return unfit
	}
	if err := agree(mine, others); err != nil {
		return err
	}
	for _, l := range tcp {
		n.held = append(n.held, l)
		n.serve(l)
	}
	tcp = nil
	return nil
}

// exchange completes and publishes this rank's card, and returns those of its
// neighbours: rank 0 and the next rank.
func (n *Network) exchange(ctx context.Context, key string, mine *card, tcp listeners, unfit error) (map[int]card, error) {
	mine.Version, mine.Addrs = server.WireVersion, tcp.addrs()
	if unfit == nil {
		mine.Choice = choice(n.plan)
	}
	value, _ := json.Marshal(mine)
	if err := n.job.Put(ctx, key, value); err != nil {
		return nil, err
	}
	if err := n.job.Fence(ctx); err != nil {
		return nil, err
	}
	n.cardKey = key
	others := make(map[int]card)
	for _, rank := range slices.Compact([]int{0, (n.Rank() + 1) % n.Size()}) {
		if rank == n.Rank() {
			continue
		}
		c, err := n.card(ctx, rank)
		if err != nil {
			return nil, err
		}
		others[rank] = c
	}
	return others, nil
}

// card fetches the latest card of a rank.
func (n *Network) card(ctx context.Context, rank int) (card, error) {
	value, err := n.job.Get(ctx, rank, n.cardKey)
	if err != nil {
		return card{}, fmt.Errorf("looking up rank %d: %w", rank, err)
	}
	c, err := parseCard(value)
	if err != nil {
		return card{}, fmt.Errorf("rank %d: %w", rank, err)
	}
	return c, nil
}

func parseCard(value []byte) (card, error) {
	var c card
	err := json.Unmarshal(value, &c)
	if c.Version != 0 && c.Version != server.WireVersion {
		return card{}, &auth.VersionError{Ours: server.WireVersion, Theirs: c.Version}
	}
	if err != nil || c.Version == 0 {
		return card{}, auth.ErrStranger
	}
	return c, nil
}

// choice is the part of a plan that all ranks must share.
func choice(p choose.Plan) string {
	s := p.Remote
	if s == "" {
		s = p.Local
	}
	if p.Fabric != "" {
		s += " on " + string(p.Fabric)
	}
	return s
}

func agree(mine card, others map[int]card) error {
	for rank, c := range others {
		switch c.Choice {
		case mine.Choice:
		case "":
			return fmt.Errorf("rank %d has no usable server; its own error says why", rank)
		default:
			return fmt.Errorf("this rank chose %s but rank %d chose %s: set LCI_SERVERS and LCI_NICS to what every host has, the same on all ranks",
				mine.Choice, rank, c.Choice)
		}
	}
	return nil
}
