package main

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ckpt-go/ckpt/mpi"
)

// dt is the time step. It is stable even for a node with eight edges of the minimum length, 0.6.
const dt = 0.04

// A part holds the nodes that one rank owns, followed by its ghosts, which are copies of their
// neighbours on other ranks.
type part struct {
	world   *mpi.Comm
	owned   int
	ids     []int64
	u, next []float64
	edges   [][]edge // of each own node
	// For each other rank, exports lists our nodes that it needs, and imports lists our ghosts
	// that it owns.
	exports, imports [][]int
}

type edge struct {
	to          int
	conductance float64
}

// newPart starts from a hot disc off the centre.
func newPart(world *mpi.Comm, mesh []node) *part {
	rank, ranks := world.Rank(), world.Size()
	p := &part{world: world, exports: make([][]int, ranks), imports: make([][]int, ranks)}
	owners, local := make([]int, len(mesh)), map[int]int{}
	add := func(at int) {
		local[at], p.ids, p.u = len(p.ids), append(p.ids, mesh[at].id), append(p.u, 0)
		if math.Hypot(mesh[at].x-2, mesh[at].y-1) < math.Sqrt(float64(len(mesh)))/8 {
			p.u[local[at]] = 100
		}
	}
	for at := range mesh {
		owners[at] = mesh[at].owner(ranks)
		if owners[at] == rank {
			add(at)
		}
	}
	p.owned = len(p.ids)
	borders := func(at, other int) bool {
		return owners[at] != other && slices.ContainsFunc(mesh[at].neighbours, func(n int) bool { return owners[n] == other })
	}
	for at := range mesh {
		if borders(at, rank) {
			add(at)
			p.imports[owners[at]] = append(p.imports[owners[at]], local[at])
		}
		for other := 0; other < ranks && owners[at] == rank; other++ {
			if borders(at, other) {
				p.exports[other] = append(p.exports[other], local[at])
			}
		}
	}
	p.next, p.edges = make([]float64, len(p.u)), make([][]edge, p.owned)
	for at, a := range mesh {
		for i := 0; i < len(a.neighbours) && owners[at] == rank; i++ {
			length := math.Hypot(a.x-mesh[a.neighbours[i]].x, a.y-mesh[a.neighbours[i]].y)
			p.edges[local[at]] = append(p.edges[local[at]], edge{local[a.neighbours[i]], 1 / (length * length)})
		}
	}
	return p
}

// advance takes one explicit time step, and renews the ghosts. It is collective.
func (p *part) advance() error {
	for i, edges := range p.edges {
		flux := 0.0
		for _, e := range edges {
			flux += e.conductance * (p.u[e.to] - p.u[i])
		}
		p.next[i] = p.u[i] + dt*flux
	}
	p.u, p.next = p.next, p.u
	rank, ranks := p.world.Rank(), p.world.Size()
	for shift := 1; shift < ranks; shift++ {
		to, from := (rank+shift)%ranks, (rank-shift+ranks)%ranks
		out, in := make([]float64, len(p.exports[to])), make([]float64, len(p.imports[from]))
		for i, at := range p.exports[to] {
			out[i] = p.u[at]
		}
		if err := mpi.Sendrecv(p.world, out, to, in, from); err != nil {
			return err
		}
		for i, at := range p.imports[from] {
			p.u[at] = in[i]
		}
	}
	return nil
}

// measure returns the total heat, the highest value, and a checksum of each node's id and bits.
// The sums are computed in integers, so they are the same on any partition. It is collective.
func (p *part) measure() (heat, peak float64, checksum uint64, _ error) {
	const unit = 1 << 32
	sums, highest := make([]int64, 2), []float64{0}
	for i, u := range p.u[:p.owned] {
		sums[0] += int64(math.Round(u * unit))
		sums[1] += int64(rand.NewPCG(uint64(p.ids[i]), math.Float64bits(u)).Uint64())
		highest[0] = max(highest[0], u)
	}
	err := errors.Join(mpi.Allreduce(p.world, sums, mpi.Sum), mpi.Allreduce(p.world, highest, mpi.Max))
	return float64(sums[0]) / unit, highest[0], uint64(sums[1]), err
}
