package main

import (
	"math"
	"math/rand/v2"
)

// A node is a corner of some triangles. Its neighbours are indexes into the mesh.
type node struct {
	id         int64
	x, y       float64
	neighbours []int
}

// generate stands in for reading a mesh file. It covers a plate around the origin
// with jittered nodes and random diagonals, so nodes have up to eight neighbours.
// Their ids are sparse and in no order, as after years of refinement.
func generate(n int) []node {
	rng, nodes := rand.New(rand.NewPCG(1, 2)), make([]node, n*n)
	join := func(a, b int) {
		nodes[a].neighbours = append(nodes[a].neighbours, b)
		nodes[b].neighbours = append(nodes[b].neighbours, a)
	}
	place := func(i int) float64 { return float64(i) - float64(n)/2 + 0.4*rng.Float64() }
	for at, number := range rng.Perm(len(nodes)) {
		nodes[at].id, nodes[at].x, nodes[at].y = int64(7*number-n), place(at%n), place(at/n)
		left, below := at%n > 0, at >= n
		if left {
			join(at, at-1)
		}
		if below {
			join(at, at-n)
		}
		switch {
		case !left || !below:
		case rng.IntN(2) == 0:
			join(at, at-n-1)
		default:
			join(at-1, at-n)
		}
	}
	return nodes
}

// owner cuts the plate into sectors, like a pie. A real program would call a
// graph partitioner.
func (n *node) owner(ranks int) int {
	return int((math.Atan2(n.y, n.x)/(2*math.Pi)+0.5)*float64(ranks)) % ranks
}
