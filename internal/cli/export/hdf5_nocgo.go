//go:build !cgo

package export

import (
	"errors"

	"github.com/ckpt-go/ckpt/internal/fetch"
)

// HDF5 always fails in a build without cgo.
func HDF5(string, *fetch.Source, func(bytes int64)) error {
	return errors.New("this ckpt was built without cgo, and so without libhdf5; export variables to .npy, or rebuild it with CGO_ENABLED=1")
}
