// Package setting fills options from environment variables.
package setting

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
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

var errBadValue = errors.New("bad value")

// OneOf accepts the listed values.
func OneOf[T comparable](values ...T) func(T) bool {
	return func(v T) bool { return slices.Contains(values, v) }
}

// AtLeast accepts least and above.
func AtLeast[T ~int | ~int64 | ~float64](least T) func(T) bool {
	return func(v T) bool { return v >= least }
}

// Lower parses a word in any letter case.
func Lower[T ~string](text string) (T, error) { return T(strings.ToLower(text)), nil }

// Word parses one of the given lower-case words, in any letter case.
func Word[T any](words map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, ok := words[strings.ToLower(text)]
		if !ok {
			return value, errBadValue
		}
		return value, nil
	}
}

// Or parses a word as the given value, and all else with parse.
func Or[T any](word string, value T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if strings.EqualFold(text, word) {
			return value, nil
		}
		return parse(text)
	}
}

// Int parses a number without a sign.
func Int(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, strconv.IntSize-1)
	return int(n), err
}

// Step parses the number of a step.
func Step(text string) (*int, error) {
	n, err := strconv.Atoi(text)
	return &n, err
}

// Size parses bytes, where 4G, 4GB and 4GiB all mean 2^32.
func Size(text string) (int64, error) { return units.RAMInBytes(text) }

// Duration parses a positive time such as 90s or 1h 30m.
func Duration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err == nil && d <= 0 {
		err = errBadValue
	}
	return d, err
}

// Pairs parses key=value,key=value.
func Pairs(text string) (map[string]string, error) {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(strings.TrimRight(text, ","), ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errBadValue
		}
		pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return pairs, nil
}
