package setting

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

var errBadValue = errors.New("bad value")

// clean removes the spaces around a value, and any quotes that an environment file or a
// scheduler's option has left on it.
func clean(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, "'"} {
		if parts := strings.Split(text, quote); len(parts) == 3 && parts[0] == "" && parts[2] == "" {
			return clean(parts[1])
		}
	}
	return text
}

// Text returns text unchanged. It is the parser of settings that are plain strings.
func Text(text string) (string, error) { return text, nil }

// Lower parses a word in any letter case, and returns it in lower case.
func Lower[T ~string](text string) (T, error) { return T(strings.ToLower(text)), nil }

// These are the words that many settings accept.
var (
	yes       = []string{"on", "true", "yes", "enable", "enabled"}
	No        = []string{"off", "false", "no", "disable", "disabled", "none", "never"}
	Unlimited = []string{"unlimited", "infinite", "infinity", "inf"}
	Auto      = []string{"auto"}
	// True and False add 1 and 0, for settings in which a number has no other meaning.
	True  = slices.Concat(yes, []string{"1"})
	False = slices.Concat(No, []string{"0"})
)

func isOneOf(words []string, text string) bool { return slices.Contains(words, strings.ToLower(text)) }

// Or returns a parser that turns any of the words, in any letter case, into the given value. It
// passes any other text to parse, or rejects it if parse is nil.
func Or[T any](words []string, value T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		switch {
		case isOneOf(words, text):
			return value, nil
		case parse == nil:
			return value, errBadValue
		}
		return parse(text)
	}
}

// Off returns a parser that turns the words in [No] into the given value, and passes any other
// text to parse.
func Off[T any](value T, parse func(string) (T, error)) func(string) (T, error) {
	return Or(No, value, parse)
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

// RestoreStep is the variable that makes a launch go back. `ckpt run` reads it too.
const RestoreStep = "CKPT_RESTORE_STEP"

// RunID is the variable by which `ckpt run` tells its launches that they belong together.
const RunID = "CKPT_RUN_ID"

// StoreAndStep splits DIR=STEP. If text is only a step, the store is empty.
func StoreAndStep(text string) (store, step string) {
	text = clean(text)
	i := strings.LastIndexByte(text, '=')
	if i <= 0 {
		return "", text
	}
	return clean(text[:i]), text[i+1:]
}

// Size parses a number of bytes. 4G, 4Gi, 4GB and 4GiB all mean 2^32.
func Size(text string) (int64, error) {
	text = strings.ToLower(clean(text))
	if strings.HasSuffix(text, "i") {
		text += "b"
	}
	return units.RAMInBytes(text)
}

// Rate parses a number of bytes per second, with or without "/s".
func Rate(text string) (int64, error) {
	size, per, found := strings.Cut(text, "/")
	if found && timeUnits[strings.ToLower(per)] != time.Second {
		return 0, errBadValue
	}
	return Size(size)
}

// Pairs parses key=value,key=value.
func Pairs(text string) (map[string]string, error) {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(strings.TrimRight(text, ","), ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errBadValue
		}
		pairs[clean(key)] = clean(value)
	}
	return pairs, nil
}
