// Package bench compares ckpt with other ways to write a checkpoint, which it calls contenders. It
// implements the ckbench command, and docs/ckbench.md describes the method.
//
// To add a workload or a contender, put it in a file of its own, and add it to the table workloads
// or specs from an init function.
package bench

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

var (
	// ErrConfig marks a [Config] that cannot be run.
	ErrConfig = errors.New("bad setting")
	// ErrWrongData marks a restart that gave other values than were saved.
	ErrWrongData = errors.New("restored values differ from those saved")
)

// A Config describes one run.
type Config struct {
	Dir        string   // the directory in which the run creates, and later removes, a subdirectory
	Workload   string   // one of Workloads
	Field      RawField // the file of the raw workload
	Size       int64    // bytes per rank, over all variables
	Vars       int      // number of variables
	Rounds     int      // timed rounds after the first save
	Contenders []string // some of Contenders, in the order in which they run; empty means the default ones
	Skip       []string // steps to leave out: restart, reshape, memory
	Readers    int      // ranks of the reshaped restart; 0 means three quarters, and at least 2
	Tiers      []string // node-local directories, each of which adds contenders
	Schemes    []string // the redundancy schemes to measure in each of the Tiers
	// Bucket, unless it is empty, is an s3:// URL that adds contenders. The run creates, and later removes,
	// a folder there. Rclone is the program of that name, if it is to be one of them.
	Bucket, Rclone string
	// Solver, if positive, is for how long a solver computes from the start of each save. The run
	// then measures what the saves take from it, and times nothing else.
	Solver time.Duration
	// Tolerance or RelativeTolerance, unless it is 0, is given to every variable that ckpt saves.
	// The other contenders stay exact.
	Tolerance, RelativeTolerance float64
}

// The steps that Config.Skip names.
const (
	stepRestart = "restart"
	stepReshape = "reshape"
	stepMemory  = "memory"
)

// minVarSize is the least number of bytes that each rank must have of each variable.
const minVarSize = 512

// Workloads lists the workloads' names.
func Workloads() []string { return slices.Sorted(maps.Keys(workloads)) }

// Contenders lists the names of the contenders in this build.
func Contenders() []string { return Config{}.Choices() }

// Choices lists the contenders in this build, and those that the tiers and the bucket of c add.
func (c Config) Choices() []string {
	var names []string
	for _, e := range slices.Concat(specs, c.tierSpecs(), c.bucketSpecs()) {
		names = append(names, e.name)
	}
	return names
}

// Validate returns an [ErrConfig] unless c can run on the given number of ranks. It is local.
func (c Config) Validate(ranks int) error {
	switch {
	case c.Dir == "":
		return badConfig("no directory")
	case ranks < 1 || c.Vars < 1 || c.Rounds < 1:
		return badConfig("ranks, variables and rounds must be positive, not %d, %d and %d", ranks, c.Vars, c.Rounds)
	case c.Size/int64(c.Vars) < minVarSize:
		return badConfig("%d bytes per rank leave each of %d variables less than %d", c.Size, c.Vars, minVarSize)
	case c.Readers < 0 || c.Readers > ranks:
		return badConfig("%d readers in a job of %d ranks", c.Readers, ranks)
	case c.Solver < 0:
		return badConfig("the solver's time is negative")
	case c.Workload == rawWorkload:
		if err := c.Field.validate(); err != nil {
			return err
		}
	case c.Field.Path != "":
		return badConfig("only the %s workload reads a file", rawWorkload)
	}
	for _, e := range c.specs() {
		if workloads[c.Workload] != nil && !e.suits(c.Workload) {
			return badConfig("%s runs only the %s workload", e.name, e.only)
		}
	}
	return errors.Join(
		among("workload", []string{c.Workload}, Workloads()),
		among("contender", c.Contenders, c.Choices()),
		c.validateTiers(),
		c.validateBucket(),
		c.validateTolerance(),
		among("step", c.Skip, []string{stepRestart, stepReshape, stepMemory}))
}

func among(kind string, names, choices []string) error {
	for i, name := range names {
		if !slices.Contains(choices, name) {
			return badConfig("unknown %s %q: choose from %s", kind, name, strings.Join(choices, ", "))
		}
		if slices.Contains(names[:i], name) {
			return badConfig("%s %q is named twice", kind, name)
		}
	}
	return nil
}

func badConfig(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrConfig, fmt.Sprintf(format, args...))
}

func (c Config) wants(step string) bool { return c.Solver == 0 && !slices.Contains(c.Skip, step) }

func (c Config) readerCount(ranks int) int {
	if c.Readers > 0 {
		return c.Readers
	}
	return min(ranks, max(2, ranks*3/4))
}

// specs returns the contenders that c names, or else the default ones that can run its workload.
func (c Config) specs() []spec {
	var chosen []spec
	for _, e := range slices.Concat(specs, c.tierSpecs(), c.bucketSpecs()) {
		if slices.Contains(c.Contenders, e.name) || len(c.Contenders) == 0 && e.byDefault && e.suits(c.Workload) {
			chosen = append(chosen, e)
		}
	}
	slices.SortStableFunc(chosen, func(a, b spec) int {
		return slices.Index(c.Contenders, a.name) - slices.Index(c.Contenders, b.name)
	})
	if c.Solver > 0 {
		return append(chosen, nothingSpec)
	}
	return chosen
}
