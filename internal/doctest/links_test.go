package doctest

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func brokenLinks(t *testing.T, p page) (broken []string) {
	for _, link := range find(`(?m)(?:\]\(|^\[[^]]+\]: +)([^)\s]+)`, codeSpan.ReplaceAllString(p.prose, "")) {
		if u, err := url.Parse(link); err != nil || u.Scheme == "" && !resolves(t, p, u) {
			broken = append(broken, link)
		}
	}
	return broken
}

func resolves(t *testing.T, p page, link *url.URL) bool {
	if link.Path != "" {
		path := filepath.Join(filepath.Dir(p.path), link.Path)
		if _, err := os.Stat(path); err != nil || link.Fragment == "" {
			return err == nil
		}
		p = readPage(t, path)
	}
	return slices.ContainsFunc(find(`(?m)^#+ +(.*)`, p.prose), func(heading string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == link.Fragment
	})
}

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		assert.Empty(t, brokenLinks(t, p), p.path)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parsePage("page.md", "# One: `two`\n[a](#one-two) [b](#one) [c](doc.go) ![d](gone.png) `f[T](x)` [e](https://example.com)\n"+
		"[f](../../docs/tutorial.md#tutorial) [g](../../docs/tutorial.md#gone)\n\n[h]: gone.md\n")
	assert.Equal(t, []string{"#one", "gone.png", "../../docs/tutorial.md#gone", "gone.md"}, brokenLinks(t, p))
}
