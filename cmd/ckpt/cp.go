package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/cp"
	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

type copied struct {
	Source string `json:"source"`
	Path   string `json:"path"`
	Step   int    `json:"step"`
	Layout string `json:"layout"`
	Bytes  int64  `json:"bytes"`
	Stored int64  `json:"stored"`
	// Tolerances has the bound of each variable of the copy that has one.
	Tolerances map[string]float64 `json:"tolerances,omitempty"`
}

// A word is the value of a flag that takes one of a few.
type word struct {
	value   *string
	choices []string
}

func (w word) Set(text string) error {
	*w.value = strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(w.choices, *w.value) {
		return fmt.Errorf("choose one of %s", strings.Join(w.choices, ", "))
	}
	return nil
}

func (w word) String() string { return *w.value }
func (w word) Type() string   { return strings.Join(w.choices, "|") }

func cpCommand() *cobra.Command {
	var changes cp.Changes
	var step int
	cmd := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a checkpoint into a store, and change it on the way",
		Long: `Copy a checkpoint into a new or existing store, where it becomes the newest.

All that is read is verified, and the copy is whole or absent. Nothing is pruned.
The flags that name variables can be repeated, and use the names in SOURCE.

A tolerance rounds floating-point numbers, which makes them many times smaller.
Without a name, it is for every Array, Rows, Keyed and Blocks that can have one.`,
		Example: `  ckpt cp --step 400 run/checkpoints study/checkpoints
  ckpt cp --set viscosity=2e-5 --drop tracers --set-step 0 run/checkpoints study/checkpoints
  ckpt cp --replace u=smoothed.npy run/checkpoints run/checkpoints
  ckpt cp --relative-tolerance 1e-4 --tolerance u=1e-6 run/checkpoints archive`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("set-step") {
				changes.Step = &step
			}
			c, err := copyCheckpoint(cmd, args[0], args[1], changes)
			if errors.As(err, new(cp.InputError)) {
				err = usageError{err}
			}
			if err != nil {
				return err
			}
			return output(cmd, c, func(p page, c copied) {
				p.line("copied %s to %s (step %d, %s, %s)", c.Source, c.Path, c.Step, c.Layout, size(c.Stored))
				for _, name := range slices.Sorted(maps.Keys(c.Tolerances)) {
					p.line("  %s: within %v", name, c.Tolerances[name])
				}
				if len(c.Tolerances) > 0 && c.Layout == "hdf5" && c.Stored >= c.Bytes {
					p.line("rounding saves space in this layout only with --compress zstd")
				}
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(word{&changes.Layout, []string{"node", "shared", "hdf5"}}, "layout", "layout of the copy (default: the source's, or node in a bucket)")
	flags.Var(word{&changes.Compress, []string{"none", "zstd", "auto"}}, "compress", "compression of the copy (default: the source's)")
	flags.StringArrayVar(&changes.Drop, "drop", nil, "leave out the variable `NAME`")
	flags.StringArrayVar(&changes.Rename, "rename", nil, "rename a variable: `OLD=NEW`")
	flags.StringArrayVar(&changes.Set, "set", nil, "set a Value, or a part such as params.Gravity[2]: `NAME=VALUE`")
	flags.StringArrayVar(&changes.Replace, "replace", nil, "take an array's data from a file: `NAME=FILE.npy`")
	flags.StringArrayVar(&changes.Tolerance, "tolerance", nil, "round numbers within an absolute bound: `[NAME=]BOUND`")
	flags.StringArrayVar(&changes.RelativeTolerance, "relative-tolerance", nil, "round numbers within a share of their variable's range: `[NAME=]SHARE`")
	flags.Var((*decimal)(&step), "set-step", "give the copy the step `N`")
	return reports(takesStep(cmd))
}

func copyCheckpoint(cmd *cobra.Command, from, to string, changes cp.Changes) (copied, error) {
	if err := checkDestination(to); err != nil {
		return copied{}, err
	}
	if vfs.IsURL(to) {
		changes.Layout = cmp.Or(changes.Layout, "node")
		if changes.Layout != "node" {
			return copied{}, usagef("a bucket takes only the layout node, and not %s", changes.Layout)
		}
	}
	source, src, err := openNewest(cmd, from)
	if err != nil {
		return copied{}, err
	}
	parent := src.Manifest.AsParent()
	parent.Sequence = cmp.Or(source.Sequence, parent.Sequence) // someone may have renamed it
	if parent.Store, err = originOf(source, to); err != nil {
		return copied{}, err
	}
	plan, err := cp.Prepare(src, changes)
	if err != nil {
		return copied{}, source.Explain(err)
	}
	defer func() { _ = plan.Close() }() // its files were only read
	advance, done := progress(cmd, plan.Bytes())
	defer done()
	m, err := plan.Write(to, parent, advance)
	if err != nil {
		return copied{}, source.Explain(err)
	}
	tolerances := map[string]float64{}
	for _, a := range m.Arrays {
		if a.Tolerance > 0 {
			tolerances[a.Name] = a.Tolerance
		}
	}
	store, err := vfs.Clean(to)
	return copied{src.Dir, directory.Store{Dir: store}.Path(m.Sequence), m.Step, m.Layout, m.Bytes, m.Stored, tolerances}, err
}

// checkDestination refuses a path that is not meant for a store, as when ckpt cp is used like cp.
func checkDestination(path string) error {
	if path == "" {
		return usagef("the destination's name is empty")
	}
	absolute, err := vfs.Abs(path)
	if err != nil {
		return err
	}
	// A store at any depth within a checkpoint would lose its path when that one is pruned.
	for dir, depth := absolute, 0; dir != vfs.Dir(dir); dir, depth = vfs.Dir(dir), depth+1 {
		_, named := directory.ParseName(filepath.Base(dir))
		if _, _, unread := directory.ReadManifest(vfs.Default, dir); unread != nil && (!named || depth > 1) {
			continue
		}
		if names, _ := vfs.Default.ReadDir(dir); !directory.IsStore(names) { // it need not exist
			return usagef("%s is the name of one checkpoint; copy into a store, which numbers its checkpoints itself", dir)
		}
	}
	switch _, err := storeOf(path); {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return nil
	case vfs.IsURL(path) && errors.As(err, new(*fs.PathError)): // The server has failed or refused.
		return err
	default:
		return usageError{err}
	}
}

// originOf returns the path that a copy records for its source: that of the source's store, or
// its own if it lies in none. The path is empty if the store is the destination.
func originOf(source inspect.Checkpoint, destination string) (string, error) {
	path, err := vfs.Abs(source.Dir)
	if err != nil || source.Sequence == 0 {
		return path, err
	}
	from, errFrom := vfs.Default.Stat(vfs.Dir(path))
	if to, errTo := vfs.Default.Stat(destination); errFrom == nil && errTo == nil && vfs.SameFile(from, to) {
		return "", nil
	}
	return vfs.Dir(path), nil
}
