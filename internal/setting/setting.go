// Package setting fills options from environment variables.
package setting

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Setting ties a field of the options to its environment variable.
type Setting struct {
	Name string
	// Resolve checks the field's value. If the field is zero, Resolve first fills it from text,
	// the value of the environment variable, or with the default if text is blank.
	Resolve func(text string) error
	// String returns the name and the option's value.
	String func() string
	// Value returns the option's value.
	Value func() any
}

// New returns the setting for a field whose default value is otherwise. Errors for a bad value end
// with "want " and choices. If valid is nil, every value that parse accepts is valid.
func New[T any](name string, field *T, otherwise T, choices string, parse func(string) (T, error), valid func(T) bool) Setting {
	describe := func() string {
		value, _ := json.Marshal(*field) // Unlike fmt, JSON follows pointers.
		return fmt.Sprintf("%s=%s", name, value)
	}
	set := func(source, text string) error {
		text = clean(text)
		if text == "" {
			return nil
		}
		value, err := parse(text)
		if why, ok := errors.AsType[mistake](err); ok {
			return fmt.Errorf("%s=%q: %w", source, text, why)
		}
		if err != nil || valid != nil && !valid(value) {
			return fmt.Errorf("%s=%q: want %s", source, text, choices)
		}
		*field = value
		return nil
	}
	resolve := func(text string) error {
		option := reflect.ValueOf(field).Elem()
		if option.Kind() == reflect.String {
			// Programs fill string fields from flags and input files, so these get the same
			// cleaning and parsing as environment variables.
			given := option.String()
			option.SetZero()
			if err := set("the option for "+name, given); err != nil {
				return err
			}
		}
		switch {
		case option.IsZero():
			*field = otherwise
			return set(name, text)
		case valid != nil && !valid(*field):
			return fmt.Errorf("the option for %s: want %s", describe(), choices)
		}
		return nil
	}
	return Setting{Name: name, Resolve: resolve, String: describe, Value: func() any { return *field }}
}

// A mistake is a parse error whose message is more helpful than the setting's list of choices.
type mistake string

func (m mistake) Error() string { return string(m) }

// DefaultFor returns a copy of s that treats the given words as a request for the default.
func (s Setting) DefaultFor(words ...[]string) Setting {
	resolve := s.Resolve
	s.Resolve = func(text string) error {
		if isOneOf(slices.Concat(words...), clean(text)) {
			text = ""
		}
		return resolve(text)
	}
	return s
}

// OneOf returns a check that accepts only the listed values.
func OneOf[T comparable](values ...T) func(T) bool {
	return func(v T) bool { return slices.Contains(values, v) }
}

// AtLeast returns a check that accepts values of least or more.
func AtLeast[T ~int | ~int64 | ~float64](least T) func(T) bool {
	return func(v T) bool { return v >= least }
}
