package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/registry"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Import loads vars from an HDF5 or netCDF-4 file that any program wrote, such as
// the initial state of a run. The program must import shared/hdf5, and all nodes
// must see the file. The store's checkpoints play no part.
//
// Each variable is an [Array], [Rows], [RowsBy] or [Value], named by the path of
// its dataset. Types convert as in a restore. A conversion that could lose data,
// or a filter that is not installed, is [ErrMismatch]. After an error the
// variables' contents are undefined. It is collective, with the same path.
func (s *Store) Import(path string, vars ...Var) error {
	if err := s.enter(methodImport); err != nil {
		return err
	}
	path, err := s.agreeOnFile(path)
	if err == nil {
		err = s.importFile(path, unwrap(vars))
	}
	if err != nil {
		return fmt.Errorf("ckpt: import %s: %w", path, err)
	}
	return nil
}

// agreeOnFile returns rank 0's path, made absolute, if all ranks pass it and see it.
func (s *Store) agreeOnFile(path string) (string, error) {
	type paths struct{ Given, Absolute []byte } // a path need not be UTF-8
	first, err := team.Decide(s.team, func() (paths, error) {
		absolute, err := vfs.Abs(path)
		return paths{[]byte(path), []byte(absolute)}, err
	})
	switch {
	case err != nil:
	case filepath.Clean(path) != filepath.Clean(string(first.Given)):
		err = fmt.Errorf("%w: the path %q differs from rank 0's", ErrMismatch, path)
	case registry.OpenHDF5 == nil:
		err = errors.New(`the program must import _ "github.com/ckpt-go/ckpt/shared/hdf5"`)
	default:
		_, err = s.catalog.FS.Stat(string(first.Absolute))
	}
	return string(first.Absolute), team.Agree(s.team, err)
}

func (s *Store) importFile(path string, list []vars.Var) error {
	requests, err := vars.Requests(list)
	if err := team.Agree(s.team, err); err != nil {
		return err
	}
	f, err := registry.OpenHDF5(s.team, path, requests)
	if err != nil {
		return err
	}
	r := vars.NewReader(vars.ReaderConfig{Team: s.team, Manifest: f.Manifest(), Source: f, Buffer: s.opts.Buffer})
	return cmp.Or(r.Read(list), f.Close())
}
