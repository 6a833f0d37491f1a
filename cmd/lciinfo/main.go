// Lciinfo prints the launchers, servers and NICs that this host offers, which of
// them a rank would use under the LCI_ variables, and why not the others.
//
// Usage:
//
//	lciinfo [-json]
//
// Build it with the same tags as the program in question. It exits with status 1
// if the settings are malformed, or leave no server for any job.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/golci/golci/lci"
)

func main() {
	asJSON := flag.Bool("json", false, "print JSON")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout, *asJSON); err != nil {
		fmt.Fprintln(os.Stderr, "lciinfo:", err)
		os.Exit(1)
	}
}

func run(w io.Writer, asJSON bool) error {
	s, err := lci.Config{}.Survey()
	if err != nil {
		return err
	}
	write := writeText
	if asJSON {
		write = writeJSON
	}
	if err := write(w, s); err != nil {
		return err
	}
	if s.OneHost.Error != "" && s.ManyHosts.Error != "" {
		return errors.New("no job can open with these settings")
	}
	return nil
}

func writeJSON(w io.Writer, s lci.Survey) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(s)
}

func writeText(out io.Writer, s lci.Survey) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NICs")
	for _, n := range s.NICs {
		fmt.Fprintf(w, "    %s\t%s\t%s\n", n.Name, n.Kind, details(n))
	}
	writeCandidates(w, "Launchers (* would be used)", s.Launchers)
	writeChoice(w, "one host", s.OneHost)
	writeChoice(w, "several hosts", s.ManyHosts)
	for _, text := range s.Notices {
		fmt.Fprintln(w, "\nNote:", text)
	}
	return w.Flush()
}

func details(n lci.SurveyNIC) string {
	facts := []string{"down"}
	if n.Up {
		facts[0] = "up"
	}
	if n.Speed > 0 {
		facts = append(facts, fmt.Sprintf("%g Gbit/s", float64(n.Speed)/1000))
	}
	if n.Node >= 0 {
		facts = append(facts, fmt.Sprint("NUMA node ", n.Node))
	}
	for _, a := range n.Addrs {
		facts = append(facts, a.String())
	}
	return strings.Join(facts, ", ")
}

func writeChoice(w io.Writer, job string, c lci.SurveyChoice) {
	if c.Error != "" {
		fmt.Fprintf(w, "\nA job on %s would fail: %s\n", job, strings.ReplaceAll(c.Error, "\t", "    "))
		return
	}
	writeCandidates(w, "Servers for a job on "+job, c.Servers)
	writeCandidates(w, "NICs for a job on "+job, c.NICs)
}

func writeCandidates(w io.Writer, title string, all []lci.SurveyCandidate) {
	fmt.Fprintf(w, "\n%s\n", title)
	for _, c := range all {
		mark := " "
		if c.Chosen {
			mark = "*"
		}
		fmt.Fprintf(w, "  %s %s\t%s\n", mark, c.Name, c.Reason)
	}
}
