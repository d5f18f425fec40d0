package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ckpt-go/ckpt/internal/registry"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/mpiio"
)

const (
	none       = "none"
	envPrefix  = "CKPT_"
	minBuffer  = 64 << 10
	maxAttrs   = 1 << 20
	stripeUnit = 64 << 10 // Lustre's stripes are multiples of it
)

var switches = map[string]Switch{
	"true": On, "on": On, "yes": On, "1": On,
	"false": Off, "off": Off, "no": Off, "0": Off,
}

func switchSetting(name string, field *Switch, otherwise Switch) setting.Setting {
	return setting.New(name, field, otherwise, "true or false", setting.Word(switches), setting.OneOf(On, Off))
}

func countSetting(name string, field *int, otherwise int) setting.Setting {
	return setting.New(name, field, otherwise, "a count of 1 or more", setting.Int, setting.AtLeast(1))
}

// settings ties each field of o that the environment can fill to its variable,
// its default and its valid values.
func (o *Options) settings() []setting.Setting {
	return slices.Concat(o.storeSettings(), o.tierSettings(), o.tickSettings())
}

func (o *Options) storeSettings() []setting.Setting {
	return []setting.Setting{
		setting.New("CKPT_LAYOUT", &o.Layout, LayoutNode, "node, shared or hdf5",
			setting.Lower[Layout], setting.OneOf(LayoutNode, LayoutShared, LayoutHDF5)),
		setting.New("CKPT_COMPRESS", &o.Compress, CompressNone, "none or zstd",
			setting.Lower[Compression], setting.OneOf(CompressNone, CompressZstd)),
		setting.New("CKPT_KEEP", &o.Keep, 2, "a count of 1 or more, or all",
			setting.Or("all", KeepAll, setting.Int), func(n int) bool { return n > 0 || n == KeepAll }),
		setting.New("CKPT_BUFFER", &o.Buffer, 0, "a size of 64KiB or more, such as 256MiB",
			setting.Size, setting.AtLeast[int64](minBuffer)),
		countSetting("CKPT_GROUP_SIZE", &o.GroupSize, 0),
		setting.New("CKPT_RESTORE_STEP", &o.RestoreStep, nil, "the number of a step", setting.Step, nil),
		setting.New("CKPT_WATCHDOG", &o.Watchdog, 5*time.Minute, "a duration such as 10m, or off",
			setting.Off(Never, setting.Duration), func(d time.Duration) bool { return d > 0 || d == Never }),
		switchSetting("CKPT_INCREMENTAL", &o.Incremental, Off),
		countSetting("CKPT_FULL_EVERY", &o.FullEvery, 10),
		switchSetting("CKPT_DIRECT", &o.Direct, On),
		switchSetting("CKPT_COLLECTIVE", &o.Collective, On),
		setting.New("CKPT_STRIPE_SIZE", &o.StripeSize, 4<<20, "a multiple of 64KiB up to 1GiB",
			setting.Size, func(n int64) bool { return n > 0 && n%stripeUnit == 0 && n <= 1<<30 }),
		setting.New("CKPT_STRIPE_COUNT", &o.StripeCount, 0, "a count of 1 or more, or off to leave striping to the directory",
			setting.Off(Never, setting.Int), func(n int) bool { return n > 0 || n == Never }),
		setting.New("CKPT_HINTS", &o.Hints, nil, "key=value pairs separated by commas, with keys of up to 35 bytes and values of up to 255",
			setting.Pairs, func(h map[string]string) bool { return mpiio.Hints(h).Check() == nil }),
	}
}

func (o *Options) tierSettings() []setting.Setting {
	return []setting.Setting{
		setting.New("CKPT_LOCAL_DIR", &o.LocalDir, none, "directories separated by colons, or none",
			setting.Or(none, none, setting.Text), func(list string) bool { return !slices.Contains(splitTiers(list), "") }),
		countSetting("CKPT_LOCAL_KEEP", &o.LocalKeep, 1),
		setting.New("CKPT_REDUNDANCY", &o.Redundancy, none, "none, partner, xor or rs:K, with K from 1 to 63",
			setting.Lower[string], func(text string) bool {
				_, err := tier.ParseScheme(text)
				return err == nil
			}),
		setting.New("CKPT_SET_SIZE", &o.SetSize, 8, "a count from 2 to 128", setting.Int, func(n int) bool { return n >= 2 && n <= tier.MaxSet }),
		setting.New("CKPT_DOMAINS", &o.Domains, "", "a name or pairs", setting.Text, nil),
		setting.New("CKPT_FLUSH_EVERY", &o.FlushEvery, 1, "a count of 1 or more, or never",
			setting.Off(Never, setting.Int), func(n int) bool { return n > 0 || n == Never }),
		setting.New("CKPT_FLUSH_RATE", &o.FlushRate, 0, "bytes a second, 1KiB or more, such as 200MiB/s", setting.Rate, setting.AtLeast[int64](1<<10)),
	}
}

func splitTiers(list string) []string {
	tiers := strings.Split(list, ":")
	for i := range tiers {
		tiers[i] = strings.TrimSpace(tiers[i])
	}
	return tiers
}

func (o *Options) tickSettings() []setting.Setting {
	mtbf := func(name string, field *time.Duration) setting.Setting {
		return setting.New(name, field, 0, "a duration such as 10h, 30d or 5y", setting.Duration, setting.AtLeast[time.Duration](1))
	}
	deadline := setting.New("CKPT_DEADLINE", &o.Deadline, time.Time{}, "a time such as 2030-01-31T18:00:00, Unix seconds, a duration such as 4h, or off",
		setting.Off(noDeadline, setting.Time), nil)
	deadline.String = func() string { return "" } // clocks differ, and only rank 0's is used
	return []setting.Setting{
		setting.New("CKPT_INTERVAL", &o.Interval, Interval{}, "a count of steps, a duration such as 30m, auto or off", parseInterval,
			func(i Interval) bool { return i.Steps > 0 && i.Time == 0 || i.Steps == 0 && i.Time >= Never }),
		mtbf("CKPT_MTBF", &o.MTBF),
		mtbf("CKPT_NODE_MTBF", &o.NodeMTBF),
		setting.New("CKPT_SAFETY", &o.Safety, 1, "a number from 0.1 to 100", setting.Float, func(f float64) bool { return f >= 0.1 && f <= 100 }),
		deadline,
		setting.New("CKPT_SIGNALS", &o.Signals, nil, "signals that can be caught, such as USR1,USR2,TERM, or none",
			setting.Or(none, []syscall.Signal{}, setting.Signals), setting.Catchable),
		setting.New("CKPT_MAX_CRASHES", &o.MaxCrashes, Never, "a count of 1 or more, or off",
			setting.Off(Never, setting.Int), func(n int) bool { return n > 0 || n == Never }),
		switchSetting("CKPT_CHECK_FINITE", &o.CheckFinite, Off),
	}
}

var noDeadline = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func parseInterval(text string) (Interval, error) {
	text = strings.ToLower(text)
	if steps, err := setting.Int(strings.TrimSpace(strings.TrimSuffix(text, "steps"))); err == nil && steps > 0 {
		return Interval{Steps: steps}, nil
	}
	d, err := setting.Or("auto", 0, setting.Off(Never, setting.Duration))(text)
	return Interval{Time: d}, err
}

// environment returns the caller's CKPT_ variables.
func environment() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(strings.ToUpper(name), envPrefix) {
			env[name] = value
		}
	}
	return env
}

// resolve fills the unset fields from env and from the defaults, checks all of
// them, and returns the names in env that mean nothing.
func (o *Options) resolve(env map[string]string) (unknown []string, err error) {
	env = maps.Clone(env)
	for _, s := range o.settings() {
		err = errors.Join(err, s.Resolve(env[s.Name]))
		delete(env, s.Name)
	}
	return slices.Sorted(maps.Keys(env)), cmp.Or(err, o.checkAttrs(), o.checkTogether())
}

func (o *Options) checkAttrs() error {
	size := 0
	for key, value := range o.Attrs {
		if size += len(key) + len(value); size > maxAttrs || !utf8.ValidString(key) || !utf8.ValidString(value) {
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
	case registry.HDF5Layout == nil:
		return errors.New(`CKPT_LAYOUT=hdf5 needs the program to import _ "github.com/ckpt-go/ckpt/shared/hdf5"`)
	case o.Incremental == On:
		return errors.New("CKPT_INCREMENTAL needs the layout node or shared: an HDF5 file holds all of its data")
	}
	return nil
}

// describe returns the options that all ranks must agree on, one to a line.
func (o *Options) describe() []string {
	lines := []string{fmt.Sprint("ReadOnly=", o.ReadOnly), fmt.Sprint("Fresh=", o.Fresh), fmt.Sprint("Version=", o.Version)}
	for _, s := range o.settings() {
		lines = append(lines, s.String())
	}
	return lines
}
