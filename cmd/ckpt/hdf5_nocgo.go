//go:build !cgo

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func exportHDF5(*cobra.Command, string, string) error {
	return errors.New("this ckpt was built without cgo, and so without libhdf5; export variables to .npy, or rebuild it with CGO_ENABLED=1")
}
