package main

import (
	"fmt"
	"math/bits"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// A ring holds one rank's part of the ring of cells. The first entry of cells is a copy of the
// previous rank's last cell.
type ring struct {
	comm  *mpi.Comm
	shape []int
	box   layout.Box
	cells []uint64
}

func newRing(comm *mpi.Comm, n int) (*ring, error) {
	if n < comm.Size() {
		return nil, fmt.Errorf("%d cells are too few for %d ranks", n, comm.Size())
	}
	r := &ring{comm: comm, shape: []int{n}}
	r.box = layout.Split(r.shape, comm.Size(), comm.Rank())
	r.cells = make([]uint64, 1+r.box.Len())
	for i := range r.cells {
		r.cells[i] = uint64(r.box.Offset[0] + i)
	}
	return r, nil
}

func (r *ring) state() ckpt.Var { return ckpt.Array("cells", r.cells[1:], r.shape, r.box) }

// advance mixes each cell with the previous one, so that a wrong value never fades away. It is
// collective.
func (r *ring) advance() error {
	rank, size, last := r.comm.Rank(), r.comm.Size(), len(r.cells)-1
	if err := mpi.Sendrecv(r.comm, r.cells[last:], (rank+1)%size, r.cells[:1], (rank+size-1)%size); err != nil {
		return err
	}
	for i := last; i > 0; i-- {
		r.cells[i] = mix(r.cells[i], r.cells[i-1])
	}
	return nil
}

func mix(cell, before uint64) uint64 { return bits.RotateLeft64(cell*0x9e3779b97f4a7c15, 29) + before }

// checksum is the same however the ring is divided. It is collective.
func (r *ring) checksum() (uint64, error) {
	sum := []int64{0}
	for i, cell := range r.cells[1:] {
		sum[0] += int64(cell) * int64(2*(r.box.Offset[0]+i)+1)
	}
	err := mpi.Allreduce(r.comm, sum, mpi.Sum)
	return uint64(sum[0]), err
}
