package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/export"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/layout"
)

const sliceHelp = "`slice` as in Python, without strides: '32,:,0:64'"

// A choice is the flags that pick from a variable.
type choice struct{ slice, part string }

// with calls use with the chosen piece of a variable, and the checkpoint's step.
func (c choice) with(cmd *cobra.Command, dir, name string, use func(s export.Selection, step int) error) error {
	checkpoint, src, err := openNewest(cmd, dir)
	if err != nil {
		return err
	}
	x, err := window.Open(src, func(a *layout.Array) bool { return a.Name == name })
	if err != nil {
		return checkpoint.Explain(err)
	}
	defer x.Close()
	a := x.Array(name, layout.Part(strings.ToLower(c.part)))
	if a == nil {
		return usagef("%s holds no %svariable %q; ckpt show lists them", src.Dir, when(c.part != "", c.part+" of a "), name)
	}
	s, err := export.Select(a, c.slice)
	if err != nil {
		return err
	}
	return checkpoint.Explain(use(s, src.Manifest.Step))
}

func exportCommand() *cobra.Command {
	var pick choice
	var path string
	cmd := &cobra.Command{
		Use:   "export DIR [VARIABLE]",
		Short: "Write a checkpoint as HDF5, or a variable as .npy or text",
		Long: `Write a whole checkpoint as HDF5, or one variable or a slice of it as .npy or text.

The output's extension gives the format: .h5 or .hdf5; .npy; .csv or .txt. Text
is CSV with a line for each element, and goes to standard output by default.

With .xdmf or .xmf, the output is a time series for ParaView, which refers to
all the checkpoints of a store in the HDF5 layout.`,
		Example: `  ckpt export run/checkpoints -o state.h5
  ckpt export run/checkpoints -o series.xdmf
  ckpt export run/checkpoints u --slice 32,:,: -o plane.npy
  ckpt export run/checkpoints tracers --slice :10`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeVariables(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch extension := strings.ToLower(filepath.Ext(path)); {
			case extension == ".h5" || extension == ".hdf5":
				if len(args) > 1 || pick != (choice{}) {
					return usagef("an HDF5 file takes the whole checkpoint: name no variable, slice or part")
				}
				return exportHDF5(cmd, args[0], path)
			case extension == ".xdmf" || extension == ".xmf":
				if len(args) > 1 || pick != (choice{}) || cmd.Flags().Changed("step") {
					return usagef("an XDMF file takes all the checkpoints: name no variable, slice, part or step")
				}
				return exportSeries(cmd, args[0], path)
			case len(args) == 1:
				return usagef("name a variable, or export all with -o FILE.h5")
			case extension == ".npy":
				return pick.with(cmd, args[0], args[1], func(s export.Selection, _ int) error {
					return writeFile(path, func(f *os.File) error { return export.NPY(f, s) })
				})
			case extension == ".csv" || extension == ".txt" || path == toStdout:
				return pick.with(cmd, args[0], args[1], func(s export.Selection, _ int) error {
					return writeOutput(cmd, path, func(w io.Writer) error { return export.CSV(w, s) })
				})
			}
			return usagef("%s: the extension must be .h5, .hdf5, .xdmf, .xmf, .npy, .csv or .txt", path)
		},
	}
	takesOutput(cmd, &path, toStdout)
	cmd.Flags().StringVar(&pick.slice, "slice", "", sliceHelp)
	cmd.Flags().StringVar(&pick.part, "part", "", "export the variable's keys, lengths or ends in place of its data")
	return takesStep(cmd)
}

func exportHDF5(cmd *cobra.Command, dir, path string) error {
	c, src, err := openNewest(cmd, dir)
	if err != nil {
		return err
	}
	advance, done := progress(cmd, src.Manifest.Bytes)
	defer done()
	return c.Explain(export.HDF5(path, src, advance))
}

func plotCommand() *cobra.Command {
	var pick choice
	var path string
	plot := export.Plot{Min: math.NaN(), Max: math.NaN()}
	cmd := &cobra.Command{
		Use:   "plot DIR VARIABLE",
		Short: "Draw a 2-D slice as a PNG with a colour bar",
		Long: `Draw a 2-D slice of an array as a PNG with a colour bar.

Without --slice, an array of more than two axes is cut through the middle of the
leading ones. Holes, NaN and infinities are grey.`,
		Example:           "  ckpt plot run/checkpoints u -o u.png\n  ckpt plot run/checkpoints cells --slice :,12,: --field 'Velocity[0]' --min -1 --max 1",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeVariables(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return pick.with(cmd, args[0], args[1], func(s export.Selection, step int) error {
				if pick.slice == "" {
					s = s.MiddlePlane()
				}
				name := shorten(printable(s.Name + s.String() + when(plot.Field != "", " "+plot.Field)))
				plot.Title = fmt.Sprintf("%s at step %d", name, step)
				return writeOutput(cmd, path, func(w io.Writer) error { return plot.PNG(w, s) })
			})
		},
	}
	takesOutput(cmd, &path, "plot.png")
	cmd.Flags().StringVar(&pick.slice, "slice", "", sliceHelp)
	cmd.Flags().StringVar(&plot.Field, "field", "", "`number` to draw in a struct, array or complex element, such as Pos[0] or real")
	cmd.Flags().Float64Var(&plot.Min, "min", plot.Min, "low end of the colour bar; NaN takes the data's")
	cmd.Flags().Float64Var(&plot.Max, "max", plot.Max, "high end of the colour bar; NaN takes the data's")
	return takesStep(cmd)
}
