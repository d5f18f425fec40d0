package main

import (
	"fmt"
	"iter"
	"math"
	"os"

	"github.com/ckpt-go/ckpt/layout"
	"github.com/ckpt-go/ckpt/mpi"
)

// dt is the time step, for unit spacing and diffusivity. Up to 1/6 is stable.
const dt = 0.125

// A solver holds one rank's box of the cube, with a halo one cell deep. At the
// walls the halo stays zero.
type solver struct {
	world   *mpi.Comm
	shape   []int
	box     layout.Box
	stride  [3]int
	faces   []face
	u, next []float64
	time    float64
	series  *os.File // nil on all but rank 0
	saved   int      // the last step that was reported as saved
}

// A face is a layer of cells that is sent to one neighbour, while the halo on the opposite side of
// the box is received from the other neighbour.
type face struct {
	to, from   int
	edge, halo []int // positions in u
	out, in    []float64
}

// newSolver starts from a hot block in a noisy background.
func newSolver(world *mpi.Comm, n int) (*solver, error) {
	s := &solver{world: world, shape: []int{n, n, n}}
	s.box = layout.Split(s.shape, world.Size(), world.Rank())
	if s.box.Len() == 0 {
		return nil, fmt.Errorf("%d cells along an edge are too few for %d ranks", n, world.Size())
	}
	size := s.box.Size
	s.stride = [3]int{(size[1] + 2) * (size[2] + 2), size[2] + 2, 1}
	s.u = make([]float64, (size[0]+2)*s.stride[0])
	s.next = make([]float64, len(s.u))

	hot := func(x int) bool { return n/4 <= x && x < n/2 }
	for at, p := range s.cells() {
		s.u[at] = float64(mix(s.index(p))>>11) / (1 << 53)
		if hot(p[0]) && hot(p[1]) && hot(p[2]) {
			s.u[at] += 100
		}
	}

	grid := layout.Grid(s.shape, world.Size())
	for axis, apart := range []int{grid[1] * grid[2], grid[2], 1} {
		first, last := s.box.Offset[axis], s.box.Offset[axis]+size[axis]-1
		below, above := world.Rank()-apart, world.Rank()+apart
		if first == 0 {
			below = mpi.NoRank
		}
		if last == n-1 {
			above = mpi.NoRank
		}
		across := size[axis] * s.stride[axis]
		s.addFace(axis, first, across, below, above)
		s.addFace(axis, last, -across, above, below)
	}
	return s, nil
}

// addFace adds the layer of cells whose coordinate along axis is x. The halo cell that belongs to
// each of them is shift positions further on in u.
func (s *solver) addFace(axis, x, shift, to, from int) {
	f := face{to: to, from: from}
	for at, p := range s.cells() {
		if p[axis] == x {
			f.edge, f.halo = append(f.edge, at), append(f.halo, at+shift)
		}
	}
	f.out, f.in = make([]float64, len(f.edge)), make([]float64, len(f.halo))
	s.faces = append(s.faces, f)
}

// cells yields the position in u and the global coordinates of each cell that this rank owns.
func (s *solver) cells() iter.Seq2[int, [3]int] {
	return func(yield func(int, [3]int) bool) {
		o := s.box.Offset
		for i := range s.box.Size[0] {
			for j := range s.box.Size[1] {
				for k := range s.box.Size[2] {
					if !yield(s.row(i, j)+k, [3]int{o[0] + i, o[1] + j, o[2] + k}) {
						return
					}
				}
			}
		}
	}
}

// row returns the position in u at which a row of the box starts, after its halo.
func (s *solver) row(i, j int) int { return (i+1)*s.stride[0] + (j+1)*s.stride[1] + 1 }

func (s *solver) index(p [3]int) uint64 { return uint64((p[0]*s.shape[1]+p[1])*s.shape[2] + p[2]) }

// exchange fills the halo. It is collective.
func (s *solver) exchange() error {
	for _, f := range s.faces {
		for i, at := range f.edge {
			f.out[i] = s.u[at]
		}
		if err := mpi.Sendrecv(s.world, f.out, f.to, f.in, f.from); err != nil {
			return err
		}
		for i, at := range f.halo {
			s.u[at] = f.in[i]
		}
	}
	return nil
}

// advance takes one explicit time step. It is collective.
func (s *solver) advance() error {
	if err := s.exchange(); err != nil {
		return err
	}
	u, x, y := s.u, s.stride[0], s.stride[1]
	for i := range s.box.Size[0] {
		for j := range s.box.Size[1] {
			row := s.row(i, j)
			for c := row; c < row+s.box.Size[2]; c++ {
				s.next[c] = u[c] + dt*(u[c-x]+u[c+x]+u[c-y]+u[c+y]+u[c-1]+u[c+1]-6*u[c])
			}
		}
	}
	s.u, s.next = s.next, s.u
	s.time += dt
	return nil
}

// checksum hashes the time, and the bits and position of every cell. It is a sum of integers, so
// it does not depend on how the cube is divided. It is collective.
func (s *solver) checksum() (uint64, error) {
	sum := []int64{0}
	for at, p := range s.cells() {
		sum[0] += int64(mix(math.Float64bits(s.u[at]) ^ mix(s.index(p))))
	}
	err := mpi.Allreduce(s.world, sum, mpi.Sum)
	return uint64(sum[0]) + mix(math.Float64bits(s.time)), err
}

// mix scrambles x, as SplitMix64 does.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
