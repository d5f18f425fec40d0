// Package setting fills options from environment variables.
package setting

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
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
	resolve := func(text string) error {
		if !reflect.ValueOf(field).Elem().IsZero() {
			if valid != nil && !valid(*field) {
				return fmt.Errorf("the option for %s: want %s", describe(), choices)
			}
			return nil
		}
		if text = strings.TrimSpace(text); text == "" {
			*field = otherwise
			return nil
		}
		value, err := parse(text)
		if err != nil || valid != nil && !valid(value) {
			return fmt.Errorf("%s=%q: want %s", name, text, choices)
		}
		*field = value
		return nil
	}
	return Setting{Name: name, Resolve: resolve, String: describe}
}

// OneOf accepts the listed values.
func OneOf[T comparable](values ...T) func(T) bool {
	return func(v T) bool { return slices.Contains(values, v) }
}

// AtLeast accepts least and above.
func AtLeast[T ~int | ~int64 | ~float64](least T) func(T) bool {
	return func(v T) bool { return v >= least }
}
