package main

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"

	"github.com/ckpt-go/ckpt/mpi"
)

// A cluster is the stars of one rank. Other ranks feel it as a point mass. Points of the plane are
// complex numbers.
type cluster struct {
	stars  []star
	root   *cell
	law    law
	random *rand.Rand

	world *mpi.Comm  `ckpt:"-"` // A restore leaves it alone.
	_     [0]plummer // The interface law holds this type, so a restore must know it.
}

type star struct {
	place, velocity complex128
	mass            float64
	leaf            *cell
}

// A cell is a square of the quadtree. The tree is never rebuilt: only a star that leaves its cell moves in it.
type cell struct {
	center   complex128
	half     float64 // of its edge
	parent   *cell
	children []cell  // four, or none in a leaf
	stars    []*star // of a leaf
	point            // that stands for all its stars
}

type point struct {
	Place complex128
	Mass  float64
}

// A law gives the acceleration toward a unit mass at some offset.
type law interface {
	pull(offset complex128) complex128
}

// plummer is gravity that is softened at short range.
type plummer struct{ softening float64 }

func (p plummer) pull(offset complex128) complex128 {
	square := real(offset)*real(offset) + imag(offset)*imag(offset) + p.softening*p.softening
	return scale(offset, 1/(square*math.Sqrt(square)))
}

func scale(z complex128, by float64) complex128 { return complex(real(z)*by, imag(z)*by) }

const (
	timeStep = 0.01
	leafSize = 8
	opening  = 0.6  // the angle below which a cell counts as a point
	minHalf  = 1e-6 // Smaller cells are not split.
)

func (c *cluster) populate(stars int) {
	rank, ranks := c.world.Rank(), c.world.Size()
	c.stars, c.root, c.law = make([]star, stars), &cell{half: 1 << 10}, plummer{0.05}
	c.random = rand.New(rand.NewPCG(uint64(rank), 1))
	center := cmplx.Rect(float64(ranks-1)*4, 2*math.Pi*float64(rank)/float64(ranks))
	for i := range c.stars {
		offset := c.noise()
		c.stars[i] = star{place: center + offset, velocity: offset * 0.4i, mass: 1 / float64(stars)}
		c.root.insert(&c.stars[i])
	}
}

func (c *cluster) noise() complex128 { return complex(c.random.NormFloat64(), c.random.NormFloat64()) }

// advance takes one time step. It is collective.
func (c *cluster) advance() error {
	c.root.weigh()
	clusters, err := mpi.Allgather(c.world, []point{c.root.point})
	if err != nil {
		return err
	}
	for i := range c.stars {
		s := &c.stars[i]
		pull := c.root.pull(c.law, s.place) + scale(c.noise(), 0.01) // of passing clouds
		for rank, other := range clusters {
			if rank != c.world.Rank() {
				pull += scale(c.law.pull(other.Place-s.place), other.Mass)
			}
		}
		s.velocity += scale(pull, timeStep)
	}
	for i := range c.stars {
		c.stars[i].move()
	}
	return nil
}

func (s *star) move() {
	s.place += scale(s.velocity, timeStep)
	if s.leaf.holds(s.place) {
		return
	}
	home := s.leaf
	home.stars = slices.DeleteFunc(home.stars, func(other *star) bool { return other == s })
	for home.parent != nil && !home.holds(s.place) {
		home = home.parent
	}
	home.insert(s)
}

func (c *cell) holds(place complex128) bool {
	return max(math.Abs(real(place-c.center)), math.Abs(imag(place-c.center))) <= c.half
}

func (c *cell) insert(s *star) {
	for c.children != nil {
		quadrant := 0
		if real(s.place) > real(c.center) {
			quadrant++
		}
		if imag(s.place) > imag(c.center) {
			quadrant += 2
		}
		c = &c.children[quadrant]
	}
	s.leaf, c.stars = c, append(c.stars, s)
	if len(c.stars) > leafSize && c.half > minHalf {
		c.split()
	}
}

func (c *cell) split() {
	for _, corner := range []complex128{-1 - 1i, 1 - 1i, -1 + 1i, 1 + 1i} {
		c.children = append(c.children, cell{center: c.center + scale(corner, c.half/2), half: c.half / 2, parent: c})
	}
	for _, s := range c.stars {
		c.insert(s)
	}
	c.stars = nil
}

// weigh sets the point of each cell.
func (c *cell) weigh() {
	moment, mass := 0i, 0.0
	for _, s := range c.stars {
		moment, mass = moment+scale(s.place, s.mass), mass+s.mass
	}
	for i := range c.children {
		child := &c.children[i]
		child.weigh()
		moment, mass = moment+scale(child.Place, child.Mass), mass+child.Mass
	}
	c.point = point{c.center, mass}
	if mass > 0 {
		c.Place = scale(moment, 1/mass)
	}
}

// pull returns the acceleration that the cell's stars cause at a place.
func (c *cell) pull(l law, place complex128) (sum complex128) {
	if c.Mass == 0 || 2*c.half < opening*cmplx.Abs(c.Place-place) {
		return scale(l.pull(c.Place-place), c.Mass)
	}
	for _, s := range c.stars {
		sum += scale(l.pull(s.place-place), s.mass)
	}
	for i := range c.children {
		sum += c.children[i].pull(l, place)
	}
	return sum
}

func (c *cell) count() (cells int64) {
	for i := range c.children {
		cells += c.children[i].count()
	}
	return cells + 1
}

func (c *cluster) checksum() (sum uint64) {
	for _, s := range c.stars {
		sum = sum*31 + math.Float64bits(real(s.place)) + 7*math.Float64bits(imag(s.place))
	}
	return sum
}
