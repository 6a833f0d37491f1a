// Package settings reads settings from the environment, forgiving case, space
// and line ends, and finds the names that were meant by misspelt ones.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Prefix starts the name of every variable.
const Prefix = "LCI_"

// An Env holds the variables with the [Prefix], and collects the errors made in
// reading them.
type Env struct {
	values map[string]string
	known  []string
	errs   []error
}

// NewEnv takes the variables from a list like that of [os.Environ]. An empty
// variable counts as unset. A name in upper case wins over other spellings.
func NewEnv(environ []string) *Env {
	e := &Env{values: make(map[string]string)}
	for _, pair := range environ {
		written, value, _ := strings.Cut(pair, "=")
		name, value := strings.ToUpper(strings.TrimSpace(written)), strings.TrimSpace(value)
		if strings.HasPrefix(name, Prefix) && value != "" && (written == name || e.values[name] == "") {
			e.values[name] = value
		}
	}
	return e
}

// Fill sets *field from the variable, if that is set and *field is zero.
func Fill[T comparable](e *Env, name string, field *T, parse func(string) (T, error)) {
	e.Accept(name)
	var zero T
	if text := e.values[name]; text != "" && *field == zero {
		v, err := parse(text)
		if err != nil {
			e.errs = append(e.errs, fmt.Errorf("%s=%q: %w", name, text, err))
			return
		}
		*field = v
	}
}

// Accept says that the variables are known, though read elsewhere.
func (e *Env) Accept(names ...string) { e.known = append(e.known, names...) }

// Has reports whether the variable is set.
func (e *Env) Has(name string) bool { return e.values[name] != "" }

// Finish returns the errors of Fill, and one for each variable that is nearly a
// known one. Other unknown variables may be another program's, and get a notice.
func (e *Env) Finish() (notices []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(e.values)) {
		if slices.Contains(e.known, name) {
			continue
		}
		if nearest, near := Nearest(name, e.known); near {
			e.errs = append(e.errs, fmt.Errorf("%s is not a setting: did you mean %s?", name, nearest))
		} else {
			notices = append(notices, fmt.Sprintf("%s is not a setting and is ignored; the nearest is %s", name, nearest))
		}
	}
	return notices, errors.Join(e.errs...)
}

// Text is the parser of a variable that is any text.
func Text(s string) (string, error) { return s, nil }

// Count is the parser of a whole number that is not negative.
func Count(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0, errors.New("not a whole number from 0 to 2147483647")
	}
	return int(n), nil
}

// Duration is the parser of a positive time with a unit.
func Duration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(s), "")))
	if err != nil || d <= 0 {
		return 0, errors.New("not a positive time with a unit, such as 500ms, 30s or 2m")
	}
	return d, nil
}

// OneOf returns the parser of a variable that is one of some lower-case words.
func OneOf[T any](words map[string]T) func(string) (T, error) {
	return func(s string) (T, error) {
		v, ok := words[strings.ToLower(s)]
		if !ok {
			return v, fmt.Errorf("not one of %s", strings.Join(slices.Sorted(maps.Keys(words)), ", "))
		}
		return v, nil
	}
}
