//go:build integration

package simtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
)

// bugs are edits to package proto. In an edit, BUG stands for whether that one
// is switched on, so that one build serves all.
var bugs = []struct{ name, old, edit, symptom string }{
	{"a post overtakes the backlog",
		"if o.peer.queues[o.class].first != nil {", "if o.peer.queues[o.class].first != nil && !BUG {", "out of order"},
	{"an active message overtakes its lane",
		"if d.lanes.First(key) == nil && d.direct(", "if (BUG || d.lanes.First(key) == nil) && d.direct(", "out of order"},
	{"an unmatched message keeps the server's bytes",
		"d.reserve(a, len(payload))", "d.reserve(a, len(payload)); if BUG { a.data = payload }", "corrupt|malformed"},
	{"a failure is signalled twice",
		"d.signal(c.comp, &c.st)", "d.signal(c.comp, &c.st); if BUG && c.st.Err != nil { d.signal(c.comp, &c.st) }", "a signal too many"},
	{"a receive outlives its source",
		"if n.Key.Rank == p.rank {", "if n.Key.Rank == p.rank && !BUG {", "hangs"},
	{"a failed read counts as done",
		"case o.failed != nil:", "case o.failed != nil && !BUG:", "corrupt|wrong|hangs"},
	{"deregistration does not wait for lessees",
		"first.mail(func() { first.revoke(r, from) })", "if BUG { r.release(); continue }; first.mail(func() { first.revoke(r, from) })", "Memory was closed|stale|wrong"},
	{"closing trusts frames to outlive it",
		"return p.byeOut && p.caps.Durable", "return p.byeOut && (p.caps.Durable || BUG)", "hangs|never arrived"},
	{"credit ignores the budget",
		"if d.held >= d.share {", "if d.held >= d.share && !BUG {", "over its budget"},
	{"a cancelled send is delivered",
		"d.turnAway(a, wire.Cancelled)", "if BUG { d.answer(p, tag, wire.Cancelled, nil) } else { d.turnAway(a, wire.Cancelled) }", "broke the protocol|Memory was closed|corrupt"},
	{"a notification comes before its data",
		"(*Device).putPulled\n", "(*Device).putPulled; if BUG { o.then = nil; d.putPulled(o, nil) }\n", "wrong at its notification"},
	{"a receive misses the pieces that came before it",
		"copy(r.st.Data, a.data[:o.asked])", "if !BUG { copy(r.st.Data, a.data[:o.asked]) }", "corrupt"},
	{"an unmatched message leaks its packet",
		"copy(r.st.Data, a.data)\n\t\td.reclaim(a)", "copy(r.st.Data, a.data); if !BUG { d.reclaim(a) }", "out of their pool"},
}

// plant returns the overlay file for a copy of package proto with all bugs.
func plant(t *testing.T) string {
	dir := t.TempDir()
	proto, err := filepath.Abs("../proto")
	require.NoError(t, err)
	names, err := filepath.Glob(filepath.Join(proto, "*.go"))
	require.NoError(t, err)
	replace, places := map[string]string{}, make([]int, len(bugs))
	write := func(name, text string) {
		replace[name] = filepath.Join(dir, filepath.Base(name))
		require.NoError(t, os.WriteFile(replace[name], []byte(text), 0o600))
	}
	for _, name := range names {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		text := string(source)
		for i, bug := range bugs {
			places[i] += strings.Count(text, bug.old)
			text = strings.ReplaceAll(text, bug.old, strings.ReplaceAll(bug.edit, "BUG", fmt.Sprintf("(planted == %q)", bug.name)))
		}
		write(name, text)
	}
	for i, bug := range bugs {
		require.Equal(t, 1, places[i], "places in package proto for the bug %q: bring its edit up to date", bug.name)
	}
	write(filepath.Join(proto, "planted.go"), `package proto; import "os"; var planted = os.Getenv("PLANTED_BUG")`)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	write("overlay.json", string(overlay))
	return replace["overlay.json"]
}

func TestCatchesPlantedBugs(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "planted.test")
	exectest.Command(t, "go", "test", "-c", "-vet=off", "-overlay", plant(t), "-o", binary).Must()
	simulation := func(t *testing.T, bug, seeds string) *exectest.Cmd {
		cmd := exectest.Command(t, binary, "-test.run=^TestLockstep$", "-test.cpu=1", "-seeds="+seeds)
		cmd.Env, cmd.Stderr = append(cmd.Env, "PLANTED_BUG="+bug), cmd.Stdout
		return cmd
	}
	simulation(t, "", "200").Must()
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			cmd := simulation(t, bug.name, "2000")
			require.NotZero(t, cmd.Status(), "the simulation misses this bug")
			report := cmd.Wrote()
			require.Regexp(t, bug.symptom, report)
			t.Log(strings.SplitN(report, "\n", 3)[1])
		})
	}
}
