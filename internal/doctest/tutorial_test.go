package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
	"github.com/golci/golci/internal/launch"
)

// The tutorial is one program, whose function work each step replaces. The
// block after a step is what three ranks print, in any order.
func TestTutorialPrintsWhatItShows(t *testing.T) {
	var program, work string
	var outputs []string
	blocks := readPage(t, filepath.Join(checkout, "docs", "tutorial.md")).blocks
	for i, b := range blocks {
		before, step, ok := strings.Cut(b.text, "func work(")
		if !ok {
			continue
		}
		if program == "" { // what follows its imports
			_, before, _ = strings.Cut(before, "\n)\n")
		}
		program += fmt.Sprintf("%sfunc work%d(%s", before, len(outputs), step)
		work += fmt.Sprintf("%q: work%d,", fmt.Sprint(len(outputs)), len(outputs))
		require.Equal(t, "text", blocks[i+1].language, "no output follows the step at line %d", b.line)
		outputs = append(outputs, blocks[i+1].text)
	}
	require.NotEmpty(t, outputs)
	program += "var work = map[string]func(context.Context, *lci.Runtime) error{" + work + "}[os.Args[1]]\n"

	binary := filepath.Join(t.TempDir(), "tutorial")
	require.NoError(t, os.WriteFile(binary+".go", []byte("package main\n"+importsFor(program)+program), 0o666))
	exectest.Command(t, "go", "build", "-o", binary, binary+".go").Must()
	for step, want := range outputs {
		var out strings.Builder
		err := launch.Run(exectest.Context(t), launch.Job{Ranks: 3, Command: []string{binary, fmt.Sprint(step)}, Stdout: &out, Stderr: t.Output()})
		require.NoError(t, err, "step %d wrote:\n%s", step, &out)
		require.ElementsMatch(t, strings.Split(want, "\n"), strings.Split(out.String(), "\n"), "step %d", step)
	}
}
