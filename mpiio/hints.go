package mpiio

import (
	"fmt"
	"os"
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

// Unaggregated returns the hints under which each rank writes its own data in a
// collective write. Without them some ranks write for others, and if one of
// those fails, the rest can wait for it for ever.
func Unaggregated() Hints {
	return Hints{
		"romio_cb_write": "disable",
		// Open MPI 4 has its test backwards, and obeys anything but "false".
		"collective_buffering": "FALSE",
	}
}

// AlgorithmChosen reports whether the job has chosen Open MPI's algorithm for
// collective writes, which overrules [Unaggregated]. It is local.
func AlgorithmChosen() bool { return os.Getenv("OMPI_MCA_fcoll") != "" }

// Check returns an error if a hint is empty or too long for MPI. It is local.
func (h Hints) Check() error {
	for key, value := range h {
		if key == "" || len(key) > maxKey || value == "" || len(value) > maxValue {
			return fmt.Errorf("MPI-IO hint %q=%q: want a key of 1 to %d bytes and a value of 1 to %d", key, value, maxKey, maxValue)
		}
	}
	return nil
}
