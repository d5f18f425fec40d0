package mpiio

import (
	"fmt"
	"strconv"
)

// Hints tune an MPI's file I/O. An MPI ignores those that it does not know.
type Hints map[string]string

// The longest key and value that Open MPI, the stricter MPI, takes without aborting.
const (
	maxKey   = 35
	maxValue = 255
)

// Striping returns the hints that spread a new Lustre file over count storage
// targets in stripes of size bytes. Open MPI 4 reads one pair of names; Open
// MPI 5 and ROMIO read the other.
func Striping(size int64, count int) Hints {
	unit, factor := strconv.FormatInt(size, 10), strconv.Itoa(count)
	return Hints{
		"stripe_size": unit, "stripe_width": factor,
		"striping_unit": unit, "striping_factor": factor,
	}
}

// Check returns an error if a hint is empty or too long for MPI. It is local.
func (h Hints) Check() error {
	for key, value := range h {
		if key == "" || len(key) > maxKey || value == "" || len(value) > maxValue {
			return fmt.Errorf("MPI-IO hint %q=%q: want a key of 1 to %d bytes and a value of 1 to %d", key, value, maxKey, maxValue)
		}
	}
	return nil
}
