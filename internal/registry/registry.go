// Package registry lets shared/hdf5 offer itself to package ckpt, which must not
// import it: programs that do not use HDF5 do not link it.
package registry

import (
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// These are nil unless the program imports shared/hdf5.
var (
	// HDF5Layout returns the HDF5 layout, given the settings of a shared file.
	HDF5Layout func(onefile.Tuning) stage.Layout
	// OpenHDF5 opens a foreign file for the requests of all ranks. It is
	// collective, and fails on all ranks or none.
	OpenHDF5 func(t team.Team, path string, requests []vars.Request) (Foreign, error)
)

// A Foreign is a file that some other program wrote, in the guise of a
// checkpoint. Its methods are those of a fetch.Reader, and Close is collective too.
type Foreign interface {
	Manifest() *format.Manifest
	Read(wants []fetch.Want, whole []bool) error
	Verify() error
	Close() error
}
