package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/foreign/cdf"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// importFile loads variables from another program's file. It is collective.
func (b *builder) importFile(path string, list []vars.Var) error {
	return b.withFile("import", path, func(f foreign.File) error { return foreign.Import(b.Team, f, list, b.opts.Buffer, b.Log) })
}

// inspectFile describes another program's file. It is collective.
func (b *builder) inspectFile(path string) (l foreign.Listing, _ error) {
	err := b.withFile("inspect", path, func(f foreign.File) (err error) {
		l, err = foreign.List(b.Team, f)
		return err
	})
	return l, err
}

// withFile calls use if all ranks pass the same path and can open it. It is collective.
func (b *builder) withFile(verb, path string, use func(foreign.File) error) error {
	type paths struct{ Given, Absolute []byte } // a path need not be UTF-8
	first, err := team.Decide(b.Team, func() (paths, error) {
		absolute, err := vfs.Abs(path)
		return paths{[]byte(path), []byte(absolute)}, err
	})
	var f foreign.File
	switch {
	case err != nil:
	case filepath.Clean(path) != filepath.Clean(string(first.Given)):
		err = fmt.Errorf("%w: the path %q differs from rank 0's", errs.ErrMismatch, path)
	default:
		f, err = b.openForeign(string(first.Absolute))
	}
	if err = team.Agree(b.Team, err); err == nil {
		err = use(f)
		err = cmp.Or(err, team.Agree(b.Team, f.Close()))
	} else if f != nil {
		_ = f.Close() // Its error is dropped, because all ranks must return the same one.
	}
	if err != nil {
		return fmt.Errorf("ckpt: %s %s: %w", verb, first.Absolute, err)
	}
	return nil
}

// openForeign opens a file in the format that its first bytes show. It is local.
func (b *builder) openForeign(path string) (foreign.File, error) {
	info, err := b.FS.Stat(path)
	if err != nil {
		return nil, err
	}
	if magic := make([]byte, 4); info.Mode().IsRegular() {
		f, err := b.FS.Open(path, vfs.Read)
		if err != nil {
			return nil, err
		}
		if vfs.ReadFull(f, magic, 0) == nil && cdf.Is(magic) {
			return cdf.Open(f, info.Size()), nil
		}
		if err := f.Close(); err != nil {
			return nil, err
		}
	}
	if OpenHDF5 == nil {
		return nil, errors.New(`it is not classic netCDF, and for HDF5 or netCDF-4 the program must import _ "github.com/ckpt-go/ckpt/shared/hdf5"`)
	}
	f, err := OpenHDF5(path)
	if err != nil {
		return nil, fmt.Errorf("not a readable HDF5 or netCDF file: %w", err)
	}
	return f, nil
}
