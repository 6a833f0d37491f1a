package choose

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/golci/golci/lci/internal/settings"
)

// A Filter allows some names. The zero value allows all.
type Filter struct {
	exclude  bool
	patterns []string // in lower case
}

// ParseFilter reads a list of names or shell patterns, separated by commas or
// spaces. The list allows only what it matches or, after a leading ^, all else.
// Case does not matter.
func ParseFilter(s string) (Filter, error) {
	var f Filter
	s, f.exclude = strings.CutPrefix(strings.TrimSpace(s), "^")
	for _, p := range strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		p, negated := strings.CutPrefix(p, "^")
		if negated && !f.exclude {
			return Filter{}, errors.New("a list either allows or excludes: put ^ before its first name, or nowhere")
		}
		if _, err := path.Match(p, ""); err != nil || p == "" {
			return Filter{}, fmt.Errorf("%q is not a name or pattern", p)
		}
		f.patterns = append(f.patterns, p)
	}
	if f.patterns == nil && (f.exclude || s != "") {
		return Filter{}, errors.New("the list has no names")
	}
	return f, nil
}

// Allows reports whether the filter lets name through.
func (f Filter) Allows(name string) bool {
	name = strings.ToLower(name)
	listed := slices.ContainsFunc(f.patterns, func(p string) bool {
		ok, _ := path.Match(p, name)
		return ok
	})
	return f.Empty() || listed != f.exclude
}

// Empty reports whether f is the zero Filter.
func (f Filter) Empty() bool { return f.patterns == nil }

// Check returns an error if the filter has a plain name that is not known. A
// pattern may match nothing.
func (f Filter) Check(known []string) error {
	for _, p := range f.patterns {
		if !strings.ContainsAny(p, "*?[") && !slices.ContainsFunc(known, func(k string) bool { return strings.ToLower(k) == p }) {
			hint := ""
			if nearest, near := settings.Nearest(p, known); near {
				hint = fmt.Sprintf(" (did you mean %s?)", nearest)
			}
			return fmt.Errorf("unknown name %q%s; there are: %s", p, hint, strings.Join(known, ", "))
		}
	}
	return nil
}
