package bench

import "github.com/ckpt-go/ckpt"

// A state is one rank's part of a workload. Its methods are local.
type state interface {
	vars() []ckpt.Var
	// memory returns the bytes of all variables, for contenders that write raw bytes.
	memory() []byte
	// change alters about 5% of the whole state, in one region.
	change()
	// erase overwrites all that a restart must bring back.
	erase()
	// digest hashes every value together with its global position. The sum of all ranks' digests
	// does not depend on how the state is divided.
	digest() int64
	// reshaped returns an empty state to restore into. It is one part of the same global state,
	// divided in another way.
	reshaped(parts, part int) state
}

// A workload makes one part of a state. With realistic set, the values must
// compress no better than a solver's.
type workload func(c Config, parts, part int, realistic bool) (state, error)

var workloads = map[string]workload{fieldWorkload: newField}

// mix scrambles x, as SplitMix64 does.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// golden spreads consecutive numbers over all 64 bits.
const golden = 0x9e3779b97f4a7c15
