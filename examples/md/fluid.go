package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ckpt-go/ckpt/mpi"
)

// These constants describe the fluid, in Lennard-Jones units.
const (
	spacing = 1.08 // of the initial crystal lattice, for a density of 0.79
	cutoff  = 2.5
	reach   = 1.001 * cutoff // so that rounding hides no neighbour
	dt      = 0.004
)

type vector [3]float64

type atom struct {
	ID int64
	X  vector
}

// A fluid is one rank's slab of a periodic box. It adds up its sums in an order that does not
// depend on the slabs, so the results are bit for bit the same on any number of ranks.
type fluid struct {
	state
	world     *mpi.Comm
	n         int
	forces    []vector
	potential []float64
}

func newFluid(world *mpi.Comm, n int) *fluid {
	edge, ranks := spacing*float64(n), world.Size()
	owner := func(a *atom) int { return min(int(a.X[0]/edge*float64(ranks)), ranks-1) }
	return &fluid{state: state{Edge: edge, Owner: owner}, world: world, n: n}
}

// fillLattice puts hot atoms on a cubic lattice, which soon melts.
func (f *fluid) fillLattice() {
	for id := range f.n * f.n * f.n {
		a := atom{ID: int64(id)}
		for axis, i := range [3]int{id / f.n / f.n, id / f.n % f.n, id % f.n} {
			a.X[axis] = spacing * (float64(i) + 0.5)
		}
		if f.Owner(&a) == f.world.Rank() {
			rng := rand.New(rand.NewPCG(1, uint64(id)))
			f.Atoms = append(f.Atoms, a)
			f.Velocities = append(f.Velocities, vector{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()})
		}
	}
}

// advance takes one step of velocity Verlet. It is collective.
func (f *fluid) advance() error {
	f.kick()
	for i := range f.Atoms {
		for axis, v := range f.Velocities[i] {
			x := &f.Atoms[i].X[axis]
			*x = math.Mod(*x+dt*v+f.Edge, f.Edge)
		}
	}
	if err := f.migrate(); err != nil {
		return err
	}
	err := f.computeForces()
	if err == nil {
		f.kick()
		f.Time += dt
	}
	return err
}

func (f *fluid) kick() {
	for i, force := range f.forces {
		for axis := range force {
			f.Velocities[i][axis] += dt / 2 * force[axis]
		}
	}
}

// neighbour returns the rank of the slab on one side, -1 or 1.
func (f *fluid) neighbour(side int) int {
	return (f.world.Rank() + side + f.world.Size()) % f.world.Size()
}

// swap sends a list to each of the two neighbours, and returns the lists that they have sent. It
// is collective.
func swap[T any](f *fluid, left, right []T) (arrived []T, _ error) {
	for i, out := range [][]T{left, right} {
		to, from, count := f.neighbour(2*i-1), f.neighbour(1-2*i), []int{0}
		err := mpi.Sendrecv(f.world, []int{len(out)}, to, count, from)
		in := make([]T, count[0])
		if err := errors.Join(err, mpi.Sendrecv(f.world, out, to, in, from)); err != nil {
			return nil, err
		}
		arrived = append(arrived, in...)
	}
	return arrived, nil
}

// migrate hands over the atoms that have left the slab. It is collective.
func (f *fluid) migrate() error {
	type migrant struct {
		atom
		velocity vector
	}
	bound := map[int][]migrant{}
	for i, a := range f.Atoms {
		owner := f.Owner(&f.Atoms[i])
		bound[owner] = append(bound[owner], migrant{a, f.Velocities[i]})
	}
	take := func(side int) []migrant {
		defer delete(bound, f.neighbour(side))
		return bound[f.neighbour(side)]
	}
	staying := take(0)
	arrived, err := swap(f, take(-1), take(1))
	if len(bound) > 0 {
		return errors.New("an atom has crossed a whole slab in one step")
	}
	f.Atoms, f.Velocities = f.Atoms[:0], f.Velocities[:0]
	for _, m := range append(staying, arrived...) {
		f.Atoms, f.Velocities = append(f.Atoms, m.atom), append(f.Velocities, m.velocity)
	}
	return err
}

// withGhosts returns all atoms within reach of the slab, sorted by id. It is collective.
func (f *fluid) withGhosts() ([]atom, error) {
	width := f.Edge / float64(f.world.Size())
	if width < reach {
		return nil, fmt.Errorf("a box of %d atoms along an edge is too small for %d ranks", f.n, f.world.Size())
	}
	var left, right []atom
	for _, a := range f.Atoms {
		depth := a.X[0] - width*float64(f.world.Rank())
		if depth < reach {
			left = append(left, a)
		}
		if depth > width-reach {
			right = append(right, a)
		}
	}
	all, err := swap(f, left, right)
	all = append(all, f.Atoms...)
	slices.SortFunc(all, func(a, b atom) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(all), err // on one or two ranks, an atom may come twice
}

// computeForces sums over the atoms in the 27 cells around each. It is collective.
func (f *fluid) computeForces() error {
	all, err := f.withGhosts()
	n := int(f.Edge / reach)
	cellOf := func(x vector, shift [3]int) (cell int) {
		for axis := range x {
			cell = cell*n + (int(x[axis]/f.Edge*float64(n))+shift[axis]+n)%n
		}
		return cell
	}
	cells := make([][]atom, n*n*n)
	for _, a := range all {
		cell := cellOf(a.X, [3]int{})
		cells[cell] = append(cells[cell], a)
	}
	f.forces, f.potential = make([]vector, len(f.Atoms)), make([]float64, len(f.Atoms))
	for i, a := range f.Atoms {
		for k := range 27 {
			f.interact(i, cells[cellOf(a.X, [3]int{k/9 - 1, k/3%3 - 1, k%3 - 1})])
		}
	}
	return err
}

// interact adds the force of others on atom i, and its half of their energy.
func (f *fluid) interact(i int, others []atom) {
	const (
		far   = 1 / (cutoff * cutoff * cutoff * cutoff * cutoff * cutoff)
		shift = 4 * far * (far - 1) // makes the potential zero at the cutoff
	)
	nearest := func(d float64) float64 { return d - f.Edge*math.RoundToEven(d/f.Edge) }
	a := &f.Atoms[i]
	for j := range others {
		b := &others[j]
		dx, dy, dz := nearest(a.X[0]-b.X[0]), nearest(a.X[1]-b.X[1]), nearest(a.X[2]-b.X[2])
		if r2 := dx*dx + dy*dy + dz*dz; r2 < cutoff*cutoff && a.ID != b.ID {
			inverse6 := 1 / (r2 * r2 * r2)
			for axis, d := range [...]float64{dx, dy, dz} {
				f.forces[i][axis] += 24 * inverse6 * (2*inverse6 - 1) / r2 * d
			}
			f.potential[i] += (4*inverse6*(inverse6-1) - shift) / 2
		}
	}
}

// measure counts the atoms that are on the ranks that own them. It also returns their mean energy,
// and a checksum of each atom's id and bits. It is collective.
func (f *fluid) measure() (atoms int64, energy float64, checksum uint64, _ error) {
	const unit = 1 << 32 // A sum of integers does not depend on the order of its terms.
	sums := make([]int64, 3)
	for i, a := range f.Atoms {
		if f.Owner(&f.Atoms[i]) != f.world.Rank() {
			continue
		}
		v, hash := f.Velocities[i], uint64(a.ID)
		for _, x := range slices.Concat(a.X[:], v[:], []float64{f.Time}) {
			hash = rand.NewPCG(hash, math.Float64bits(x)).Uint64()
		}
		sums[0]++
		sums[1] += int64(unit * (f.potential[i] + (v[0]*v[0]+v[1]*v[1]+v[2]*v[2])/2))
		sums[2] += int64(hash)
	}
	err := mpi.Allreduce(f.world, sums, mpi.Sum)
	return sums[0], float64(sums[1]) / unit / float64(sums[0]), uint64(sums[2]), err
}
