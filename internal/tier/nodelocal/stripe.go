package nodelocal

import (
	"fmt"
	"strings"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
)

// A piece is a file of a local checkpoint: data file n is piece 2n, and the
// parity that the same node wrote is piece 2n+1.
type piece int

func dataOf(file int) piece   { return piece(2 * file) }
func parityOf(file int) piece { return piece(2*file + 1) }
func (p piece) file() int     { return int(p) / 2 }
func (p piece) isData() bool  { return p%2 == 0 }

// A shard is a range of a piece. In its stripe it counts as padded with zeros.
type shard struct {
	piece          piece
	offset, length int64
}

// A stripe is data shards and then parity shards, each on another node. Any of
// them that are as many as the data shards determine the rest.
type stripe struct {
	shards []shard
	data   int
}

// A geometry is how the pieces of a checkpoint protect each other.
//
// A set of n members has n stripes. Stripe s has its parity on the members from
// s on, and its data on the members after those, so every member holds as many
// parity shards as the scheme survives losses.
type geometry struct {
	m       *format.Manifest
	sizes   []int64    // by piece; negative if there is no such piece
	stripes [][]stripe // by set
}

func newGeometry(m *format.Manifest) (*geometry, error) {
	scheme, err := ParseScheme(m.Local.Scheme)
	if err != nil {
		return nil, fmt.Errorf("%w: redundancy %q", errs.ErrVersion, m.Local.Scheme)
	}
	g := &geometry{m: m, sizes: make([]int64, 2*len(m.Files))}
	for i, f := range m.Files {
		g.sizes[dataOf(i)], g.sizes[parityOf(i)] = f.Size, -1
	}
	for _, set := range m.Local.Sets {
		if len(set) <= scheme.Parity || len(set) > 2*MaxSet {
			return nil, errs.Corrupt("a redundancy set has %d members", len(set))
		}
		for _, file := range set {
			if file < 0 || file >= len(m.Files) || g.sizes[parityOf(file)] == 0 {
				return nil, errs.Corrupt("a redundancy set names file %d", file)
			}
			g.sizes[parityOf(file)] = 0
		}
	}
	for _, set := range m.Local.Sets {
		g.stripes = append(g.stripes, g.lay(set, scheme))
	}
	return g, nil
}

func (g *geometry) lay(set []int, scheme Scheme) []stripe {
	data := scheme.width(len(set)) - scheme.Parity
	stripes := make([]stripe, len(set))
	for s := range stripes {
		var shards []shard
		var longest int64
		for j := range data {
			p := dataOf(set[(s+scheme.Parity+j)%len(set)])
			each := (g.sizes[p] + int64(data) - 1) / int64(data)
			offset := min(each*int64(j), g.sizes[p])
			shards = append(shards, shard{p, offset, min(each, g.sizes[p]-offset)})
			longest = max(longest, shards[j].length)
		}
		for j := range scheme.Parity {
			p := parityOf(set[(s+j)%len(set)])
			shards = append(shards, shard{p, g.sizes[p], longest})
			g.sizes[p] += longest
		}
		stripes[s] = stripe{shards, data}
	}
	return stripes
}

// name returns the file name of a piece.
func (g *geometry) name(p piece) string {
	name := g.m.Files[p.file()].Name
	if p.isData() {
		return name
	}
	return strings.TrimSuffix(name, ".dat") + ".parity"
}

// A job computes one shard of a stripe from enough of the others.
type job struct {
	*stripe
	target int
	inputs []int
}

// jobs returns the jobs that rebuild the missing pieces of a set, and whether
// enough is left for all of them.
func jobs(stripes []stripe, missing func(piece) bool) (all []job, ok bool) {
	for i := range stripes {
		s := &stripes[i]
		var present, absent []int
		for j, sh := range s.shards {
			if missing(sh.piece) {
				absent = append(absent, j)
			} else {
				present = append(present, j)
			}
		}
		if len(present) < s.data {
			return nil, false
		}
		for _, target := range absent {
			all = append(all, job{s, target, present[:s.data]})
		}
	}
	return all, true
}
