// Package registry lets shared/hdf5 offer itself to package ckpt, which must not
// import it: programs that do not use HDF5 do not link it.
package registry

import (
	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/shared"
)

// HDF5Layout returns the HDF5 layout, given the settings of a shared file. It is
// nil unless the program imports shared/hdf5.
var HDF5Layout func(shared.OneFile) aggregate.Layout
