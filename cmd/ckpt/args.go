package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

func completeDirs(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// completeVariables completes the given number of directories, and then the
// names of the variables in the first.
func completeVariables(dirs int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) < dirs {
			return completeDirs(cmd, args, prefix)
		}
		if _, src, err := openNewest(cmd, args[0]); err == nil {
			for _, a := range src.Manifest.Arrays {
				if a.Part == layout.PartData && strings.HasPrefix(a.Name, prefix) && printable(a.Name) == a.Name {
					names = append(names, a.Name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// A decimal is the value of an integer flag. The usual one reads 0100, as scripts
// write a step, as octal.
type decimal int

func (d *decimal) Set(text string) error {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	*d = decimal(n)
	return err
}

func (d *decimal) String() string { return strconv.Itoa(int(*d)) }
func (*decimal) Type() string     { return "int" }

// A localFile is the value of a flag that names a file, which cannot lie in a bucket.
type localFile string

func (f *localFile) Set(path string) error {
	if vfs.IsURL(path) {
		return errors.New("it must be a local file, and not a URL")
	}
	*f = localFile(path)
	return nil
}

func (f *localFile) String() string { return string(*f) }
func (*localFile) Type() string     { return "string" }

// takesOutput adds the --output flag to a command.
func takesOutput(cmd *cobra.Command, path *string, usual string) {
	*path = usual
	cmd.Flags().VarP((*localFile)(path), "output", "o", "`file` to write")
}

// takesStep adds the --step flag to a command. The function committed reads it.
func takesStep(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(new(decimal), "step", "choose by step `N` in a store")
	return cmd
}

// committed returns the checkpoints at a path, oldest first, and the one of them that is meant if
// a command takes only one.
func committed(cmd *cobra.Command, path string) (all []inspect.Checkpoint, newest inspect.Checkpoint, _ error) {
	target, err := inspect.Locate(vfs.Default, path)
	if err != nil {
		return nil, newest, err
	}
	var step *int
	if cmd.Flags().Changed("step") {
		n, _ := cmd.Flags().GetInt("step")
		step = &n
	}
	if all, err = target.Committed(step); err != nil {
		return nil, newest, err
	}
	return all, target.Newest(all), nil
}

// newest returns the newest checkpoint at a path that is not abandoned. It never falls back.
func newest(cmd *cobra.Command, path string) (inspect.Checkpoint, error) {
	_, c, err := committed(cmd, path)
	return c, err
}

// openNewest opens that checkpoint.
func openNewest(cmd *cobra.Command, path string) (inspect.Checkpoint, *fetch.Source, error) {
	c, err := newest(cmd, path)
	if err != nil {
		return c, nil, err
	}
	src, err := c.Open()
	return c, src, err
}

// storeOf returns the store that a path is, or lies in.
func storeOf(path string) (string, error) {
	target, err := inspect.Locate(vfs.Default, path)
	if err != nil {
		return "", err
	}
	if target.Single && target.Checkpoints[0].Sequence == 0 {
		return "", fmt.Errorf("%s is not in a store", path)
	}
	// An empty directory may be waiting for its first job, and a history may be all that is left.
	names, err := vfs.Default.ReadDir(target.Store.Dir)
	if len(names) > 0 && !directory.IsStore(names) && !slices.ContainsFunc(names, directory.OwnsFile) {
		return "", fmt.Errorf("%s is not a store; name the directory that the program opens, which holds %s", path, directory.LockName)
	}
	return target.Store.Dir, err
}
