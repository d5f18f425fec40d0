package team

import (
	"errors"
	"fmt"
	"strconv"
)

// CollectiveIO is implemented by a Team that can write a file through MPI-IO.
type CollectiveIO interface {
	// CheckPath returns an error if MPI-IO could never open the absolute path. It is local.
	CheckPath(path string) error
	// CheckLimits returns an error, which names path, if the limits on the caller's
	// process would make CreateFile hang. It is local.
	CheckLimits(path string) error
	// CreateFile opens a file for writing, and creates it if needed. It is
	// collective, and may fail on some ranks alone.
	CreateFile(path string, hints map[string]string) (File, error)
}

// A File is open on all ranks of a team. Its methods are collective.
type File interface {
	// WriteAtAll writes data at offset. A rank with nothing to write passes no data.
	WriteAtAll(data []byte, offset int64) error
	Sync() error
	Close() error
}

// CheckCollectiveIO returns nil if t can create the file at an absolute path
// collectively, and otherwise the reason why it cannot. It is local.
func CheckCollectiveIO(t Team, path string) error {
	if io, ok := t.(CollectiveIO); ok {
		return io.CheckPath(path)
	}
	return errors.New("the process runs without MPI")
}

// An AddressSpace is implemented by a Team that has to copy the data that it is
// given, unless the data lies at addresses that the team has reserved. Its methods
// are local, and safe for concurrent use.
type AddressSpace interface {
	// ReserveAddresses returns a region without memory, for the caller to map a file into.
	ReserveAddresses(size int) (region []byte, _ error)
	// ReleaseAddresses unmaps a region, unless it is nil.
	ReleaseAddresses(region []byte)
}

// CheckHints returns an error if an MPI-IO hint is empty or too long for MPI.
func CheckHints(hints map[string]string) error {
	// These are the longest that Open MPI, the stricter MPI, takes without aborting.
	const maxKey, maxValue = 35, 255
	for key, value := range hints {
		if key == "" || len(key) > maxKey || value == "" || len(value) > maxValue {
			return fmt.Errorf("MPI-IO hint %q=%q: want a key of 1 to %d bytes and a value of 1 to %d", key, value, maxKey, maxValue)
		}
	}
	return nil
}

// StripingHints returns the MPI-IO hints that spread a new Lustre file over count
// storage targets, in stripes of size bytes.
func StripingHints(size int64, count int) map[string]string {
	unit, factor := strconv.FormatInt(size, 10), strconv.Itoa(count)
	return map[string]string{
		"stripe_size": unit, "stripe_width": factor, // for Open MPI 4
		"striping_unit": unit, "striping_factor": factor, // for Open MPI 5 and ROMIO
	}
}
