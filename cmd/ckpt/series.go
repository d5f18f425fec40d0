package main

import (
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/export"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/xdmf"
)

// exportSeries writes an XDMF file for the checkpoints in dir. It names each that it leaves out.
func exportSeries(cmd *cobra.Command, dir, path string) error {
	target, err := inspect.Locate(vfs.Default, dir)
	if err != nil {
		return err
	}
	if vfs.IsURL(dir) {
		return usagef("a time series refers to the checkpoints' files, which must lie in a directory; copy them there with ckpt cp --layout hdf5")
	}
	history, err := target.Timeline()
	if err != nil {
		return err
	}
	var series xdmf.Series
	var left []error
	for _, c := range history {
		src, err := c.Open()
		if err == nil {
			err = export.AddToSeries(&series, filepath.Dir(path), src)
		}
		if err != nil {
			left = append(left, c.Explain(err))
		}
	}
	if len(left) == len(history) {
		return left[len(left)-1]
	}
	for _, err := range left {
		say(cmd.ErrOrStderr(), "ckpt: left out: %v", err)
	}
	return writeOutput(cmd, path, func(w io.Writer) error {
		_, err := w.Write(series.Bytes())
		return err
	})
}
