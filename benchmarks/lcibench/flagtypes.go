package main

import (
	"fmt"
	"strings"
)

// A choice is a flag that takes one of a few values, by their printed names.
type choice[T any] struct {
	value   *T
	allowed []T
}

// choose returns a flag for value, whose default is the first that is allowed.
func choose[T any](value *T, allowed ...T) choice[T] {
	*value = allowed[0]
	return choice[T]{value, allowed}
}

func (c choice[T]) String() string {
	if c.value == nil {
		return ""
	}
	return fmt.Sprint(*c.value)
}

func (c choice[T]) Set(s string) error {
	var names []string
	for _, v := range c.allowed {
		if fmt.Sprint(v) == s {
			*c.value = v
			return nil
		}
		names = append(names, fmt.Sprint(v))
	}
	return fmt.Errorf("must be one of %s", strings.Join(names, ", "))
}

// A list is a flag that takes numbers with commas between them.
type list struct {
	values *[]int
	parse  func(string) (int, error)
}

func (l *list) String() string {
	if l.values == nil || *l.values == nil {
		return ""
	}
	return fmt.Sprint(*l.values)
}

func (l *list) Set(s string) error {
	*l.values = nil
	for item := range strings.SplitSeq(s, ",") {
		n, err := l.parse(item)
		if err != nil {
			return err
		}
		*l.values = append(*l.values, n)
	}
	return nil
}
