package setup

import (
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
)

// Package shared/hdf5 sets these when a program imports it. Nothing here imports that
// package, so that other programs do not link libhdf5.
var (
	// HDF5Layout returns the HDF5 layout, given the settings of a shared file.
	HDF5Layout func(onefile.Tuning) stage.Layout
	// OpenHDF5 opens another program's file. It is local.
	OpenHDF5 func(path string) (foreign.File, error)
)
