package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Package shared/hdf5 sets these when a program imports it. Nothing here imports that
// package, so that other programs do not link libhdf5.
var (
	// HDF5Layout returns the HDF5 layout, given the settings of a shared file.
	HDF5Layout func(onefile.Tuning) stage.Layout
	// OpenHDF5 opens a foreign file for the requests of all ranks. It is
	// collective, and fails on all ranks or none.
	OpenHDF5 func(t team.Team, path string, requests []vars.Request) (Foreign, error)
)

// A Foreign is a file that another program wrote, made to look like a checkpoint.
type Foreign interface {
	fetch.Reader
	Manifest() *format.Manifest
	// Close is collective.
	Close() error
}

// importFile loads variables from an HDF5 file. It is collective.
func (b *builder) importFile(path string, list []vars.Var) error {
	path, err := b.agreeOnFile(path)
	if err == nil {
		err = b.readForeign(path, list)
	}
	if err != nil {
		return fmt.Errorf("ckpt: import %s: %w", path, err)
	}
	return nil
}

// agreeOnFile returns rank 0's path, made absolute, if all ranks pass it and see it.
func (b *builder) agreeOnFile(path string) (string, error) {
	type paths struct{ Given, Absolute []byte } // a path need not be UTF-8
	first, err := team.Decide(b.Team, func() (paths, error) {
		absolute, err := vfs.Abs(path)
		return paths{[]byte(path), []byte(absolute)}, err
	})
	switch {
	case err != nil:
	case filepath.Clean(path) != filepath.Clean(string(first.Given)):
		err = fmt.Errorf("%w: the path %q differs from rank 0's", errs.ErrMismatch, path)
	case OpenHDF5 == nil:
		err = errors.New(`the program must import _ "github.com/ckpt-go/ckpt/shared/hdf5"`)
	default:
		_, err = b.FS.Stat(string(first.Absolute))
	}
	return string(first.Absolute), team.Agree(b.Team, err)
}

func (b *builder) readForeign(path string, list []vars.Var) error {
	requests, err := vars.Requests(list)
	if err := team.Agree(b.Team, err); err != nil {
		return err
	}
	f, err := OpenHDF5(b.Team, path, requests)
	if err != nil {
		return err
	}
	r := vars.NewReader(vars.ReaderConfig{Team: b.Team, Manifest: f.Manifest(), Source: f, Buffer: b.opts.Buffer})
	return cmp.Or(r.Read(list), f.Close())
}
