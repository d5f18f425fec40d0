//go:build cgo && linux

package cp

import (
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/layout"
	_ "github.com/ckpt-go/ckpt/shared/hdf5" // adds the layout
)

// checkHDF5 returns an error unless an HDF5 file can hold the arrays under their names.
func checkHDF5(arrays []layout.Array) error {
	if _, err := h5.Datasets(arrays); err != nil {
		return InputError{err}
	}
	return nil
}
