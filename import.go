package ckpt

import "github.com/ckpt-go/ckpt/layout"

// Import loads vars from an HDF5 or netCDF file that any program wrote, such as
// the initial state of a run. For HDF5 and netCDF-4 the program must import
// shared/hdf5. All nodes must see the file. The store's checkpoints play no part.
//
// Each variable is an [Array], [Rows], [RowsBy] or [Value], named by the path of
// its dataset. It gets the stored numbers, unless it is [Var.Unpacked]. Types
// convert as in a restore. A conversion that could lose data, or a dataset that
// cannot be read in full, is [ErrMismatch]. After an error the variables'
// contents are undefined. It is collective, with the same path.
func (s *Store) Import(path string, vars ...Var) error { return s.engine().Import(path, unwrap(vars)) }

// Inspect describes a file that [Store.Import] can read, so that a program can
// allocate for it. It returns the datasets in the order of their names, and the
// attributes of the file itself.
//
// A single number or string is a [Value], and all else is an [Array], with the
// stored type. A dataset that Import would refuse has a nil Type. Attributes are
// texts, in which spaces separate numbers. It is collective, with the same path.
func (s *Store) Inspect(path string) (vars []layout.Array, attrs map[string]string, err error) {
	l, err := s.engine().Inspect(path)
	return l.Vars, l.Attrs, err
}

// Unpacked makes [Store.Import] give the values that netCDF's conventions mean:
// unsigned if _Unsigned says so, times scale_factor, plus add_offset, and NaN for
// cells that are missing or invalid. In a variable of integers, such a cell is
// [ErrMismatch]. Saves and restores ignore it.
func (v Var) Unpacked() Var { return Var{v.v.Unpacked()} }

// Record makes [Store.Import] read one index of the dataset's first axis, such as
// one time of a series. The variable then lacks that axis. The first record is 0,
// and the last is -1. Saves and restores ignore it.
func (v Var) Record(index int) Var { return Var{v.v.Record(index)} }
