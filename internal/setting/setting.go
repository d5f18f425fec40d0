// Package setting fills options from environment variables.
package setting

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Setting ties an option to its variable.
type Setting struct {
	Name string
	// Resolve checks the option. If it is zero, Resolve first fills it from the
	// variable's text or, if that is blank, with the default.
	Resolve func(text string) error
	// String returns the name and the option's value.
	String func() string
}

// New returns the setting of a field. Choices completes "want ..." in errors,
// and a nil valid accepts all that parses.
func New[T any](name string, field *T, otherwise T, choices string, parse func(string) (T, error), valid func(T) bool) Setting {
	describe := func() string {
		value, _ := json.Marshal(*field) // unlike fmt, it follows pointers
		return fmt.Sprintf("%s=%s", name, value)
	}
	set := func(source, text string) error {
		if text = Clean(text); text == "" {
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
			// Programs fill these from flags and input files, with the same habits.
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
	return Setting{Name: name, Resolve: resolve, String: describe}
}

// A mistake is an error of parsing that says more than a setting's choices do.
type mistake string

func (m mistake) Error() string { return string(m) }

// DefaultFor returns s with more words that leave it at its default.
func (s Setting) DefaultFor(words ...[]string) Setting {
	resolve := s.Resolve
	s.Resolve = func(text string) error {
		if among(slices.Concat(words...), Clean(text)) {
			text = ""
		}
		return resolve(text)
	}
	return s
}

// OneOf accepts the listed values.
func OneOf[T comparable](values ...T) func(T) bool {
	return func(v T) bool { return slices.Contains(values, v) }
}

// AtLeast accepts least and above.
func AtLeast[T ~int | ~int64 | ~float64](least T) func(T) bool {
	return func(v T) bool { return v >= least }
}
