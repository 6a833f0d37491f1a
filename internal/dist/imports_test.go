package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/golci/golci/internal/exectest"
)

const checkout = "../.."

// A package imports only from its own layer and those below. It belongs to the
// longest folder here that holds it.
var layers = [][]string{
	{"examples", "benchmarks", "testbeds", "internal/dist", "internal/doctest"},
	{"cmd"},
	{"lci/lcitest"},
	{"lci"},
	{"lci/internal"},
	{"internal/launch", "internal/bootstrap"},
	{"server/shm", "server/tcp", "server/ofi", "server/ibv", "server/psm2", "server/sim", "server/internal"},
	{"server", "server/servertest"},
	{"handlers"},
	{"cq"},
	{"pool"},
	{"internal"},
}

func layerOf(t *testing.T, pkg string) int {
	for dir := pkg; dir != "."; dir = path.Dir(dir) {
		if i := slices.IndexFunc(layers, func(l []string) bool { return slices.Contains(l, dir) }); i >= 0 {
			return i
		}
	}
	t.Fatalf("%s is in no layer", pkg)
	return 0
}

// eachImport visits the imports within the module of all files but tests,
// whatever their build tags.
func eachImport(t *testing.T, visit func(file, pkg string)) {
	tree, visited := os.DirFS(checkout), 0
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name() == "testdata" || d.Name()[0] == '.'):
			return fs.SkipDir
		case d.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(checkout, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if pkg, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module+"/"); ok {
				visit(name, pkg)
				visited++
			}
		}
		return nil
	}))
	require.NotZero(t, visited)
}

func TestImportsPointDown(t *testing.T) {
	eachImport(t, func(file, pkg string) {
		assert.LessOrEqual(t, layerOf(t, path.Dir(file)), layerOf(t, pkg), "%s imports %s, which is above it", file, pkg)
	})
}

func TestExamplesUseThePublicAPIAlone(t *testing.T) {
	eachImport(t, func(file, pkg string) {
		if strings.HasPrefix(file, "examples/") && !strings.HasPrefix(file, "examples/internal/exampletest/") {
			assert.NotContains(t, strings.Split(pkg, "/"), "internal", "%s imports %s", file, pkg)
		}
	})
}

func TestLibraryNeedsOnlyXSys(t *testing.T) {
	for _, env := range [][]string{{"GOOS=linux", "CGO_ENABLED=1"}, {"GOOS=linux", "CGO_ENABLED=0"}, {"GOOS=darwin"}} {
		deps := strings.Fields(run(t, checkout, env, "go", "list", "-deps", "-tags=ofi,ibv,psm2",
			"-f", "{{with .Module}}{{.Path}}{{else}}std:{{.ImportPath}}{{end}}", "./lci"))
		// These would add flags or HTTP handlers to every program.
		assert.NotContains(t, deps, "std:testing")
		assert.NotContains(t, deps, "std:net/http")
		deps = slices.DeleteFunc(deps, func(d string) bool { return strings.HasPrefix(d, "std:") })
		slices.Sort(deps)
		assert.Equal(t, []string{module, "golang.org/x/sys"}, slices.Compact(deps), env)
	}
}

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exectest.Command(t, command...)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, env...)
	return strings.TrimSpace(cmd.Must())
}
