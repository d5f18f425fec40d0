//go:build !cgo || !linux

package cp

import "github.com/ckpt-go/ckpt/layout"

func checkHDF5([]layout.Array) error {
	return refuse("only a ckpt that is built on Linux with CGO_ENABLED=1 writes the layout hdf5; choose node or shared")
}
