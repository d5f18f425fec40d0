package setting

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

var errBadValue = errors.New("bad value")

// Text takes text as it is.
func Text(text string) (string, error) { return text, nil }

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

// Off parses "off" and "never" as the given value, and all else with parse.
func Off[T any](value T, parse func(string) (T, error)) func(string) (T, error) {
	return Or("off", value, Or("never", value, parse))
}

// Int parses a number without a sign.
func Int(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, strconv.IntSize-1)
	return int(n), err
}

// Float parses a number.
func Float(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// Step parses the number of a step.
func Step(text string) (*int, error) {
	n, err := strconv.Atoi(text)
	return &n, err
}

// Size parses bytes, where 4G, 4GB and 4GiB all mean 2^32.
func Size(text string) (int64, error) { return units.RAMInBytes(text) }

// Rate parses bytes a second, with or without "/s".
func Rate(text string) (int64, error) { return Size(strings.TrimSuffix(strings.ToLower(text), "/s")) }

// Duration parses a positive time such as 90s or 1h 30m, or whole or fractional
// days or years such as 30d and 2.5y.
func Duration(text string) (time.Duration, error) {
	text, hours := strings.ToLower(strings.ReplaceAll(text, " ", "")), 1.0
	for suffix, n := range map[string]float64{"d": 24, "y": 24 * 365} {
		if number, found := strings.CutSuffix(text, suffix); found && strings.Trim(number, "0123456789.") == "" {
			text, hours = number+"h", n
		}
	}
	d, err := time.ParseDuration(text)
	if err == nil && (d <= 0 || float64(d)*hours >= math.MaxInt64) {
		err = errBadValue
	}
	return time.Duration(float64(d) * hours), err
}

// Time parses RFC 3339, local time as squeue prints it, Unix seconds, or a
// Duration from now.
func Time(text string) (time.Time, error) {
	// A smaller number is a duration that lacks its unit, not a date before 2001.
	if seconds, err := strconv.ParseInt(text, 10, 36); err == nil && seconds >= 1e9 {
		return time.Unix(seconds, 0), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(text), time.Local); err == nil {
			return t, nil
		}
	}
	d, err := Duration(text)
	return time.Now().Add(d), err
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
