package doctest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// A page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	path   string
	prose  string
	blocks []block
}

type block struct {
	language, text string
	line           int    // of the text
	given          string // the declarations in the comment before it
}

func parsePage(path, text string) page {
	p, fenced, given := page{path: path}, false, ""
	for i, line := range strings.SplitAfter(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence:
			if fenced = !fenced; fenced {
				p.blocks = append(p.blocks, block{language: language, line: i + 2, given: given})
				given = ""
			}
		case fenced:
			p.blocks[len(p.blocks)-1].text += line
		default:
			p.prose += line
			given += strings.Join(find(`<!-- given:(.*)-->`, line), "")
		}
	}
	return p
}

func readPage(t *testing.T, path string) page {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return parsePage(path, string(text))
}

// manual returns the pages at the top of the checkout and one folder down.
func manual(t *testing.T) (pages []page) {
	for _, pattern := range []string{"*.md", "*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(checkout, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			pages = append(pages, readPage(t, path))
		}
	}
	require.NotEmpty(t, pages)
	return pages
}

// find returns what the group in pattern matches, throughout text.
func find(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
