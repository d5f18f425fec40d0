package setting

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var timeUnits = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Nanosecond:  "ns",
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms msec",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		7 * day:          "w week weeks",
		365 * day:        "y yr yrs year years",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
		}
	}
	return units
}()

// These match the forms of Slurm's --time, except for a bare number of minutes. Days have at most
// three digits, so that the year of a date is not mistaken for them.
var (
	withDays    = regexp.MustCompile(`^(\d{1,3})-(\d+)(?::(\d+))?(?::(\d+))?$`)
	withoutDays = regexp.MustCompile(`^()(?:(\d+):)?(\d+):(\d+)$`)
)

// term matches a number and its unit. Either may be empty, so that the matches cover the whole
// text and no stray character is skipped.
var term = regexp.MustCompile(`([\d.]*)([^\d.]*)`)

// Duration parses a positive duration. It accepts units, as in 90s, 1h 30m, 30min or 2.5 years,
// and Slurm's forms M:S, H:M:S, D-H, D-H:M and D-H:M:S. It rejects a bare number, which means
// minutes to Slurm but seconds to PBS.
func Duration(text string) (time.Duration, error) {
	text = strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(clean(text), " ", "")), "+")
	for _, form := range []*regexp.Regexp{withDays, withoutDays} {
		text = form.ReplaceAllString(text, "0${1}d0${2}h0${3}m0${4}s")
	}
	var sum float64
	for _, match := range term.FindAllStringSubmatch(text, -1) {
		number, err := strconv.ParseFloat(match[1], 64)
		unit, known := timeUnits[match[2]]
		if err != nil || !known {
			return 0, errBadValue
		}
		sum += math.Round(number * float64(unit))
	}
	if sum <= 0 || sum >= math.MaxInt64 {
		return 0, errBadValue
	}
	return time.Duration(sum), nil
}

// Time parses a point in time: a date and time, Unix seconds, or a [Duration] from now. A date
// without a zone is in local time.
func Time(text string) (time.Time, error) {
	// A number below 1e9 is more likely a duration without its unit than a date before 2001.
	if seconds, err := Float(strings.TrimPrefix(text, "@")); err == nil && seconds >= 1e9 && seconds < 1<<35 {
		return time.Unix(int64(seconds), 0), nil
	}
	date := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, date, time.Local); err == nil {
			return t, nil
		}
	}
	d, err := Duration(strings.TrimPrefix(strings.ToLower(text), "now"))
	return time.Now().Add(d), err
}
