package doctest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/golci/golci/internal/exectest"
)

const module = "github.com/golci/golci"

// packages are those that a block may use without importing them.
var packages = []string{
	"bytes", "context", "errors", "expvar", "fmt", "io", "log", "log/slog", "os", "slices", "strings", "sync", "sync/atomic",
	"syscall", "testing", "time", module + "/cq", module + "/handlers", module + "/lci", module + "/lci/lcitest",
	module + "/pool", module + "/server", module + "/server/servertest", module + "/server/sim",
}

// common declares the names that any block may use.
const common = `var (
	ctx       context.Context
	rt        *lci.Runtime
	dev       *lci.Device
	err       error
	src, dst  int
	tag       uint64
	buf, data []byte
)`

// importsFor returns the declarations that import the packages which code names.
func importsFor(code string) (imports string) {
	for _, pkg := range packages {
		if regexp.MustCompile(`(?m)^([^/\n]|/[^/])*\b` + path.Base(pkg) + `\.[A-Z]`).MatchString(code) {
			imports += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return imports
}

// A compiler checks blocks against the packages as they are built.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
}

func newCompiler(t *testing.T) compiler {
	exports := map[string]string{}
	list := func(packages ...string) {
		out := exectest.Command(t, append([]string{"go", "list", "-e", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, packages...)...).Must()
		for line := range strings.Lines(out) {
			pkg, file, _ := strings.Cut(strings.TrimSpace(line), " ")
			exports[pkg] = file
		}
	}
	list(packages...)
	files := token.NewFileSet()
	return compiler{files, importer.ForCompiler(files, "gc", func(pkg string) (io.ReadCloser, error) {
		if exports[pkg] == "" {
			list(pkg)
		}
		return os.Open(exports[pkg])
	})}
}

// compile returns what is wrong with the Go blocks of p.
func (c compiler) compile(p page) (problems []string) {
	for _, b := range p.blocks {
		if b.language != "go" {
			continue
		}
		code := fmt.Sprintf("\n//line %s:%d\n%s", p.path, b.line, b.text)
		_, notFile := parser.ParseFile(c.files, "", code, parser.PackageClauseOnly)
		if notFile != nil {
			if _, err := parser.ParseFile(c.files, "", "package p"+code, 0); err != nil {
				code = "func _() error {" + code + "\nreturn nil\n}"
			}
			code = common + "\n" + b.given + "\n" + code
			code = "package p\n" + importsFor(code) + code
		}
		file, err := parser.ParseFile(c.files, "given", code, 0)
		if err != nil {
			problems = append(problems, err.Error())
			continue
		}
		config := types.Config{Importer: c.importer, Error: func(err error) {
			if notFile == nil || !strings.Contains(err.Error(), " and not used") {
				problems = append(problems, err.Error())
			}
		}}
		_, _ = config.Check("p", c.files, []*ast.File{file}, nil) // Error has had them all
	}
	return problems
}

func TestGoBlocksCompile(t *testing.T) {
	c := newCompiler(t)
	for _, p := range manual(t) {
		for _, problem := range c.compile(p) {
			t.Error(problem)
		}
	}
}

func TestBrokenBlocksAreFound(t *testing.T) {
	c := newCompiler(t)
	for code, want := range map[string]string{
		"rt.Sned(ctx)":                        "page.md:2: rt.Sned undefined",
		"\nn := rt.Send(ctx, dst, data)":      "page.md:3: not enough arguments",
		"func f() int { return lci.Done }":    "cannot use",
		"if err {":                            "expected",
		"package main\nfunc main() { _ = rt}": "undefined: rt",
		"package main\nimport \"os\"":         "not used",
	} {
		assert.Contains(t, strings.Join(c.compile(parsePage("page.md", "```go\n"+code+"\n```\n")), "\n"), want)
	}
}
