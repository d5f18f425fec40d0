package faults

import (
	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
)

// A variant is a mode with the options that change how it writes.
type variant struct {
	testkit.Mode
	Incremental, Independent bool
}

func variants() (all []variant) {
	for _, m := range testkit.Modes() {
		all = append(all, variant{Mode: m})
		if m.Layout != ckpt.LayoutHDF5 {
			all = append(all, variant{Mode: m, Incremental: true})
		}
		if m.Layout != ckpt.LayoutNode && !m.Background {
			all = append(all, variant{Mode: m, Independent: true})
		}
	}
	return all
}

func (v variant) String() string {
	switch {
	case v.Incremental:
		return v.Mode.String() + "-incremental"
	case v.Independent:
		return v.Mode.String() + "-independent"
	}
	return v.Mode.String()
}

// Options keeps one checkpoint, so that no older one can hide a loss.
func (v variant) Options() ckpt.Options {
	opts := v.Mode.Options()
	opts.Keep, opts.Logger = 1, silent
	if v.Incremental {
		opts.Incremental = ckpt.On
	}
	if v.Independent {
		opts.Collective = ckpt.Off
	}
	return opts
}

// A scenario is what the sweeps put through every fault.
type scenario struct {
	name    string
	variant variant
	// adjust, if not nil, changes the variant's options. It is given the node's
	// own disk, as a path with a variable, if the suite has those.
	adjust func(opts *ckpt.Options, disk string)
	cells  int // of the state; smallState by default
	script []action
}

// A suite is the scenarios that one job runs.
type suite struct {
	name      string
	cluster   mpitest.Cluster
	disks     bool // each of the hosts has a disk of its own, which faults strike too
	scenarios []scenario
}

const smallState = 1500

var (
	// twoRuns creates a store, prunes it, and restarts. Its third save is the first
	// incremental one to drop a file.
	twoRuns = []action{open, restore, save, save, save, shut, open, restore, save, shut}
	// fallBack restarts from the older of two checkpoints, and marks the newer.
	fallBack = []action{open, restore, save, save, shut, damage, open, restore, save, save, shut}
)

func suites() (all []suite) {
	for _, l := range testkit.Layouts {
		s := suite{name: string(l), cluster: threeRanks}
		for _, v := range variants() {
			if v.Layout == l {
				s.scenarios = append(s.scenarios, scenario{name: v.String(), variant: v, script: twoRuns})
			}
		}
		plain := variant{Mode: testkit.Mode{Layout: l, Compress: ckpt.CompressNone}}
		s.scenarios = append(s.scenarios, scenario{
			name: string(l) + "-fallback", variant: plain, script: fallBack,
			adjust: func(opts *ckpt.Options, _ string) { opts.Keep = 2 },
		}, scenario{
			name: string(l) + "-streaming", variant: plain, script: []action{open, restore, save, save, shut}, cells: 27_000,
			adjust: func(opts *ckpt.Options, _ string) { opts.Buffer = 64 << 10 },
		})
		all = append(all, s)
	}
	return append(all, tierSuites()...)
}
