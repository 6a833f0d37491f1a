package lci

import (
	"net/netip"
	"slices"

	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/lci/internal/choose"
)

// A Survey is what this host offers, and what a rank on it would use.
type Survey struct {
	// Launchers are the ways to find a job, in order of preference.
	Launchers []SurveyCandidate `json:"launchers"`
	// OneHost is the choice for a job whose ranks all share memory, and
	// ManyHosts the one for any other.
	OneHost   SurveyChoice `json:"oneHost"`
	ManyHosts SurveyChoice `json:"manyHosts"`
	NICs      []SurveyNIC  `json:"nics"`
	// Notices point out settings and hardware that would go unused.
	Notices []string `json:"notices,omitempty"`
}

// A SurveyChoice is the servers and NICs for one kind of job.
type SurveyChoice struct {
	Servers []SurveyCandidate `json:"servers"`
	NICs    []SurveyCandidate `json:"nics"`
	// Error is why opening would fail, if it would. Nothing is chosen then.
	Error string `json:"error,omitempty"`
}

// A SurveyCandidate is a launcher, server or NIC, and why it would be used or
// not.
type SurveyCandidate struct {
	Name   string `json:"name"`
	Chosen bool   `json:"chosen"`
	Reason string `json:"reason"`
}

// A SurveyNIC is a network interface or an RDMA device.
type SurveyNIC struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Up   bool   `json:"up"`
	// Speed is in Mbit/s, or 0 if unknown.
	Speed int `json:"speed"`
	// Node is the NUMA node, or -1 if unknown.
	Node  int          `json:"node"`
	Addrs []netip.Addr `json:"addrs,omitempty"`
}

// Survey reports what [Config.Open] would choose, without joining a job, opening
// a server or loading a fabric's library. It fails only on malformed settings.
func (c Config) Survey() (Survey, error) {
	c, err := c.resolve()
	if err != nil {
		return Survey{}, err
	}
	s := Survey{Notices: c.notices}
	for _, l := range bootstrap.Detect(c.bootstrapOptions()) {
		s.Launchers = append(s.Launchers, SurveyCandidate(l))
	}
	machine := choose.Describe()
	for _, n := range machine.NICs {
		s.NICs = append(s.NICs, SurveyNIC{n.Name, string(n.Kind), n.Up, n.Speed, n.Node, n.Addrs})
	}
	opts := c.meshOptions()
	s.OneHost = s.choose(machine, opts.Request(true))
	s.ManyHosts = s.choose(machine, opts.Request(false))
	return s, nil
}

// choose returns the choice for a request, and adds its notice to s.
func (s *Survey) choose(machine choose.Machine, r choose.Request) SurveyChoice {
	var c SurveyChoice
	plan, err := choose.Choose(func() choose.Machine { return machine }, r)
	if err != nil {
		c.Error, plan = err.Error(), choose.Plan{Why: plan.Why}
	}
	for _, name := range slices.Concat(r.Custom, choose.Known) {
		c.Servers = append(c.Servers, SurveyCandidate{name, name == plan.Local || name == plan.Remote, plan.Why[name]})
	}
	for _, n := range machine.NICs {
		used, why := plan.Uses(n, r.NICs)
		c.NICs = append(c.NICs, SurveyCandidate{n.Name, used, why})
	}
	if plan.Notice != "" && !slices.Contains(s.Notices, plan.Notice) {
		s.Notices = append(s.Notices, plan.Notice)
	}
	return c
}
