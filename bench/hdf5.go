//go:build !nohdf5

package bench

import (
	"errors"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/bench/internal/host"
	"github.com/ckpt-go/ckpt/bench/internal/plainh5"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
	_ "github.com/ckpt-go/ckpt/shared/hdf5" // the layout
)

func init() {
	specs = append(specs, layoutSpecs("hdf5", ckpt.LayoutHDF5)...)
	specs = append(specs, spec{name: "phdf5", open: openParallelHDF5, byDefault: true, restarts: true, only: fieldWorkload})
}

func openParallelHDF5(s environment) (contender, error) {
	// HDF5 does not sync on close, so each node does.
	write := func(comm *mpi.Comm, path string, shape []int, box layout.Box, data []float64, vars int) error {
		err := errors.Join(plainh5.Write(comm, path, shape, box, data, vars), s.node.Barrier())
		if err != nil || s.node.Rank() > 0 {
			return err
		}
		return host.Sync(path)
	}
	return openCollective(s, write, plainh5.Read)
}
