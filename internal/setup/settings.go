package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ckpt-go/ckpt/internal/schedule"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
)

const (
	none       = "none"
	envPrefix  = "CKPT_"
	minBuffer  = 64 << 10
	maxAttrs   = 1 << 20
	stripeUnit = 64 << 10 // Lustre's stripes are multiples of it
)

// Options are those of package ckpt, which documents them, without the communicator and
// the logger.
type Options struct {
	Repair, Guest bool // as in engine.Config; they are only for the commands
	Run           string

	ReadOnly, Fresh bool
	Version         int
	Attrs           map[string]string

	Layout, Compress                string
	Keep, GroupSize, FullEvery      int
	Milestone                       Interval
	Archive                         string
	Buffer                          int64
	RestoreStep                     *int
	Watchdog                        time.Duration
	Incremental, Direct, Collective Switch
	StripeSize                      int64
	StripeCount                     int
	Hints                           map[string]string

	LocalDir, Redundancy, Domains  string
	LocalKeep, SetSize, FlushEvery int
	FlushRate                      int64

	Interval       Interval
	MTBF, NodeMTBF time.Duration
	Safety         float64
	Deadline       time.Time
	Signals        []syscall.Signal
	MaxCrashes     int
	CheckFinite    Switch
}

// An Interval is a number of steps or, if that is zero, a time.
type Interval struct {
	Steps int
	Time  time.Duration
}

// A Switch is a setting that is on, off or, as its zero, left to the environment.
type Switch int

// The values of settings.
const (
	Off Switch = 1
	On  Switch = 2

	Never = -1

	LayoutNode   = "node"
	LayoutShared = "shared"
	LayoutHDF5   = "hdf5"

	CompressAuto = "auto"
	CompressNone = "none"
	CompressZstd = "zstd"
)

func switchSetting(name string, field *Switch, otherwise Switch) setting.Setting {
	return setting.New(name, field, otherwise, "true or false",
		setting.Or(setting.True, On, setting.Or(setting.False, Off, nil)), setting.OneOf(On, Off))
}

func countSetting(name string, field *int, otherwise int) setting.Setting {
	return setting.New(name, field, otherwise, "a count of 1 or more", setting.Int, setting.AtLeast(1))
}

func positiveOrNever[T int | time.Duration](n T) bool { return n > 0 || n == Never }

// Settings ties each field of o that the environment can fill to its variable,
// its default and its valid values.
func (o *Options) Settings() []setting.Setting {
	return slices.Concat(o.storeSettings(), o.tierSettings(), o.tickSettings())
}

func (o *Options) storeSettings() []setting.Setting {
	return []setting.Setting{
		setting.New("CKPT_LAYOUT", &o.Layout, LayoutNode, "node, shared or hdf5",
			setting.Lower[string], setting.OneOf(LayoutNode, LayoutShared, LayoutHDF5)),
		setting.New("CKPT_COMPRESS", &o.Compress, CompressAuto, "auto, none or zstd",
			setting.Or(setting.True, CompressZstd, setting.Or(setting.False, CompressNone, setting.Lower[string])),
			setting.OneOf(CompressAuto, CompressNone, CompressZstd)),
		setting.New("CKPT_KEEP", &o.Keep, 0, "a count of 1 or more, or all",
			setting.Or(append([]string{"all"}, setting.Unlimited...), Never, setting.Int), positiveOrNever),
		setting.New("CKPT_MILESTONE", &o.Milestone, Interval{}, "a count of steps, a duration such as 24h, or off", parseInterval, validInterval),
		setting.New("CKPT_ARCHIVE", &o.Archive, none, "the path or URL of a store, or none", setting.Or(setting.False, none, setting.Text), nil),
		setting.New(setting.RunID, &o.Run, "", "any text", setting.Text, nil),
		setting.New("CKPT_BUFFER", &o.Buffer, 0, "a size of 64KiB or more, such as 256MiB",
			setting.Size, setting.AtLeast[int64](minBuffer)).DefaultFor(setting.Auto, setting.No, setting.Unlimited),
		countSetting("CKPT_GROUP_SIZE", &o.GroupSize, 0).DefaultFor(setting.Auto),
		setting.New(setting.RestoreStep, &o.RestoreStep, nil, "the number of a step, or newest",
			setting.Step, nil).DefaultFor(setting.No, []string{"newest", "latest", "last"}),
		setting.New("CKPT_WATCHDOG", &o.Watchdog, 5*time.Minute, "a duration such as 10m, or off",
			setting.Off(Never, setting.Duration), positiveOrNever),
		switchSetting("CKPT_INCREMENTAL", &o.Incremental, Off),
		countSetting("CKPT_FULL_EVERY", &o.FullEvery, 10),
		switchSetting("CKPT_DIRECT", &o.Direct, On),
		switchSetting("CKPT_COLLECTIVE", &o.Collective, Off),
		setting.New("CKPT_STRIPE_SIZE", &o.StripeSize, 4<<20, "a multiple of 64KiB up to 1GiB",
			setting.Size, func(n int64) bool { return n > 0 && n%stripeUnit == 0 && n <= 1<<30 }),
		setting.New("CKPT_STRIPE_COUNT", &o.StripeCount, 0, "a count of 1 or more, or off to leave striping to the directory",
			setting.Off(Never, setting.Int), positiveOrNever).DefaultFor(setting.Auto),
		setting.New("CKPT_HINTS", &o.Hints, nil, "key=value pairs separated by commas, with keys of up to 35 bytes and values of up to 255",
			setting.Pairs, func(h map[string]string) bool { return team.CheckHints(h) == nil }).DefaultFor(setting.No),
	}
}

func (o *Options) tierSettings() []setting.Setting {
	return []setting.Setting{
		setting.New("CKPT_LOCAL_DIR", &o.LocalDir, none, "directories separated by colons, or none", parseDirs, nil),
		countSetting("CKPT_LOCAL_KEEP", &o.LocalKeep, 1),
		setting.New("CKPT_REDUNDANCY", &o.Redundancy, none, "none, partner, xor or rs:K, with K from 1 to 63",
			setting.Or(setting.False, none, setting.Lower[string]), func(text string) bool {
				_, err := nodelocal.ParseScheme(text)
				return err == nil
			}),
		setting.New("CKPT_SET_SIZE", &o.SetSize, 8, "a count from 2 to 128", setting.Int, func(n int) bool { return n >= 2 && n <= nodelocal.MaxSet }),
		setting.New("CKPT_DOMAINS", &o.Domains, "", "a name or pairs", setting.Off("", setting.Text), nil),
		setting.New("CKPT_FLUSH_EVERY", &o.FlushEvery, 1, "a count of 1 or more, or never",
			setting.Off(Never, setting.Int), positiveOrNever),
		setting.New("CKPT_FLUSH_RATE", &o.FlushRate, 0, "bytes a second, 1KiB or more, such as 200MiB/s, or off",
			setting.Rate, setting.AtLeast[int64](1<<10)).DefaultFor(setting.No, setting.Unlimited),
	}
}

func parseDirs(list string) (string, error) {
	dirs, err := setting.Dirs(list)
	return cmp.Or(strings.Join(dirs, ":"), none), err
}

func (o *Options) tickSettings() []setting.Setting {
	mtbf := func(name string, field *time.Duration) setting.Setting {
		return setting.New(name, field, 0, "a duration such as 10h, 30d or 5y, or off",
			setting.Duration, setting.AtLeast[time.Duration](1)).DefaultFor(setting.No, setting.Unlimited)
	}
	deadline := setting.New("CKPT_DEADLINE", &o.Deadline, time.Time{}, "a time such as 2030-01-31T18:00:00, Unix seconds, a duration such as 4h or 04:00:00, or off",
		setting.Or(slices.Concat(setting.No, setting.Unlimited), schedule.NoDeadline, setting.Time), nil)
	deadline.String = func() string { return "" } // clocks differ, and only rank 0's is used
	return []setting.Setting{
		setting.New("CKPT_INTERVAL", &o.Interval, Interval{}, "a count of steps, a duration such as 30m, auto or off", parseInterval, validInterval),
		mtbf("CKPT_MTBF", &o.MTBF),
		mtbf("CKPT_NODE_MTBF", &o.NodeMTBF),
		setting.New("CKPT_SAFETY", &o.Safety, 1, "a number from 0.1 to 100", setting.Float, func(f float64) bool { return f >= 0.1 && f <= 100 }),
		deadline,
		setting.New("CKPT_SIGNALS", &o.Signals, nil, "signals that can be caught, such as USR1,USR2,TERM, or none",
			setting.Or(setting.False, []syscall.Signal{}, setting.Signals), setting.Catchable),
		setting.New("CKPT_MAX_CRASHES", &o.MaxCrashes, Never, "a count of 1 or more, or off",
			setting.Off(Never, setting.Int), positiveOrNever),
		switchSetting("CKPT_CHECK_FINITE", &o.CheckFinite, Off),
	}
}

func validInterval(i Interval) bool {
	return i.Steps > 0 && i.Time == 0 || i.Steps == 0 && i.Time >= Never
}

func parseInterval(text string) (Interval, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "step")
	if steps, err := setting.Int(strings.TrimSpace(count)); err == nil && steps > 0 && (unit == "" || unit == "s") {
		return Interval{Steps: steps}, nil
	}
	d, err := setting.Or(setting.Auto, 0, setting.Off(Never, setting.Duration))(text)
	return Interval{Time: d}, err
}

// resolve fills the unset fields from env and from the defaults, checks all of
// them, and returns the names in env that mean nothing.
func (o *Options) resolve(env map[string]string) (unknown []string, err error) {
	env = maps.Clone(env)
	for _, s := range o.Settings() {
		err = errors.Join(err, s.Resolve(env[s.Name]))
		delete(env, s.Name)
	}
	return slices.Sorted(maps.Keys(env)), cmp.Or(err, o.checkAttrs(), o.checkTogether())
}

func (o *Options) checkAttrs() error {
	size := 0
	for key, value := range o.Attrs {
		size += len(key) + len(value)
		if size > maxAttrs || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("attribute %.100q: attributes are UTF-8, and at most 1 MiB in all", key)
		}
	}
	return nil
}

func (o *Options) checkTogether() error {
	switch {
	case o.Redundancy != none && o.LocalDir == none:
		return fmt.Errorf("CKPT_REDUNDANCY=%s protects a local tier, so it needs CKPT_LOCAL_DIR", o.Redundancy)
	case o.Layout != LayoutHDF5 || o.ReadOnly:
		return nil
	case HDF5Layout == nil:
		return errors.New(`CKPT_LAYOUT=hdf5 needs the program to import _ "github.com/ckpt-go/ckpt/shared/hdf5"`)
	case o.Incremental == On:
		return errors.New("CKPT_INCREMENTAL needs the layout node or shared: an HDF5 file holds all of its data")
	}
	return nil
}

// describe returns the options that all ranks must agree on, one to a line.
func (o *Options) describe() []string {
	lines := []string{fmt.Sprint("ReadOnly=", o.ReadOnly), fmt.Sprint("Fresh=", o.Fresh), fmt.Sprint("Version=", o.Version)}
	for _, s := range o.Settings() {
		lines = append(lines, s.String())
	}
	return lines
}
