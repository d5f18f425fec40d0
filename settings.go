package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ckpt-go/ckpt/internal/registry"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/mpiio"
)

const (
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
			setting.Or("off", Never, setting.Duration), func(d time.Duration) bool { return d > 0 || d == Never }),
		switchSetting("CKPT_INCREMENTAL", &o.Incremental, Off),
		countSetting("CKPT_FULL_EVERY", &o.FullEvery, 10),
		switchSetting("CKPT_COLLECTIVE", &o.Collective, On),
		setting.New("CKPT_STRIPE_SIZE", &o.StripeSize, 4<<20, "a multiple of 64KiB up to 1GiB",
			setting.Size, func(n int64) bool { return n > 0 && n%stripeUnit == 0 && n <= 1<<30 }),
		countSetting("CKPT_STRIPE_COUNT", &o.StripeCount, 0),
		setting.New("CKPT_HINTS", &o.Hints, nil, "key=value pairs separated by commas, with keys of up to 35 bytes and values of up to 255",
			setting.Pairs, func(h map[string]string) bool { return mpiio.Hints(h).Check() == nil }),
	}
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
