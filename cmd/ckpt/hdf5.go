//go:build cgo

package main

import (
	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/h5export"
)

func exportHDF5(cmd *cobra.Command, dir, path string) error {
	c, src, err := openNewest(cmd, dir)
	if err != nil {
		return err
	}
	advance, done := progress(cmd, src.Manifest.Bytes)
	defer done()
	return c.Explain(h5export.Export(path, src, advance))
}
