package nodelocal

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// An assignment says which node holds each piece, or is to rebuild it.
type assignment struct {
	Holders []int // by piece; negative for none
	Missing []bool
	// Unprotected says that the loss of a node may cost more than the scheme repairs.
	Unprotected bool
}

// lost returns the names of the missing pieces.
func (p assignment) lost(g *geometry) (names []string) {
	for n, missing := range p.Missing {
		if missing {
			names = append(names, g.name(piece(n)))
		}
	}
	return names
}

func (p assignment) lacksData() bool {
	for n, missing := range p.Missing {
		if missing && piece(n).isData() {
			return true
		}
	}
	return false
}

// assign decides, from what each node holds, where every piece is to be.
func (t *Tier) assign(g *geometry, holdings [][]piece) (assignment, error) {
	p := assignment{Holders: slices.Repeat([]int{-1}, len(g.sizes)), Missing: make([]bool, len(g.sizes))}
	load := make([]int, len(t.nodes))
	for node, held := range holdings {
		for _, n := range held {
			if p.Holders[n] < 0 || n.file() == node {
				p.Holders[n] = node
			}
		}
		load[node] = len(held)
	}
	for n, size := range g.sizes {
		p.Missing[n] = size >= 0 && p.Holders[n] < 0
	}
	rebuildable := len(g.stripes) > 0
	for i, set := range g.m.Local.Sets {
		_, ok := jobs(g.stripes[i], func(n piece) bool { return p.Missing[n] })
		rebuildable = rebuildable && ok
		p.Unprotected = !t.assignSet(set, &p, load) || p.Unprotected
	}
	switch lost := p.lost(g); {
	case p.lacksData() && !rebuildable:
		return p, errs.Corrupt("step %d in the local tier has lost more than the redundancy %q can rebuild: %d files, such as %v",
			g.m.Step, g.m.Local.Scheme, len(lost), lost[:min(len(lost), 6)])
	case p.lacksData() && t.ReadOnly:
		return p, fmt.Errorf("step %d in the local tier needs a rebuild, which a read-only store cannot do", g.m.Step)
	}
	return p, nil
}

// assignSet finds nodes for the missing pieces of a set, and reports whether each of
// its members has a failure domain to itself.
func (t *Tier) assignSet(set []int, p *assignment, load []int) (apart bool) {
	apart = true
	occupants := map[string]int{} // by domain
	settle := func(n piece) {
		domain := t.nodes[p.Holders[n]].Domain
		if other, taken := occupants[domain]; taken && other != n.file() {
			apart = false
		}
		occupants[domain] = n.file()
	}
	for _, missing := range []bool{false, true} {
		for _, file := range set {
			for _, n := range []piece{dataOf(file), parityOf(file)} {
				if p.Missing[n] != missing {
					continue
				}
				if sibling := p.Holders[n^1]; missing && sibling >= 0 {
					p.Holders[n] = sibling
				} else if missing {
					p.Holders[n] = t.emptiestNode(occupants, load)
					load[p.Holders[n]] += 2
				}
				settle(n)
			}
		}
	}
	return apart
}

// emptiestNode returns the node with the fewest pieces, in a domain that holds none of
// the set's if there is one.
func (t *Tier) emptiestNode(occupants map[string]int, load []int) (best int) {
	cost := func(node int) int {
		if _, taken := occupants[t.nodes[node].Domain]; taken {
			return load[node] + 1<<30
		}
		return load[node]
	}
	for node := range t.nodes {
		if cost(node) < cost(best) {
			best = node
		}
	}
	return best
}
