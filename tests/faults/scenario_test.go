package faults

import (
	"github.com/ckpt-go/ckpt"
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
	adjust  func(*ckpt.Options) // if not nil, changes the variant's options
	cells   int                 // of the state; smallState by default
	script  []action
}

const smallState = 1500

var (
	// twoRuns creates a store, prunes it, and restarts. Its third save is the first
	// incremental one to drop a file.
	twoRuns = []action{open, restore, save, save, save, shut, open, restore, save, shut}
	// fallBack restarts from the older of two checkpoints, and marks the newer.
	fallBack = []action{open, restore, save, save, shut, damage, open, restore, save, save, shut}
)

// scenarios are those that need MPI-IO or libhdf5. Package engine sweeps the others in process.
// A sample has only the plainest of each layout.
func scenarios(sample bool) (all []scenario) {
	for _, l := range []ckpt.Layout{ckpt.LayoutShared, ckpt.LayoutHDF5} {
		plain := variant{Mode: testkit.Mode{Layout: l, Compress: ckpt.CompressNone}}
		for _, v := range variants() {
			if v == plain || v.Layout == l && !sample {
				all = append(all, scenario{name: v.String(), variant: v, script: twoRuns})
			}
		}
		if sample {
			continue
		}
		all = append(all, scenario{
			name: string(l) + "-fallback", variant: plain, script: fallBack,
			adjust: func(opts *ckpt.Options) { opts.Keep = 2 },
		}, scenario{
			name: string(l) + "-streaming", variant: plain, script: []action{open, restore, save, save, shut}, cells: 27_000,
			adjust: func(opts *ckpt.Options) { opts.Buffer = 64 << 10 },
		})
	}
	return all
}
