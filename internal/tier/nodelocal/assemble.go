package nodelocal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Fresh returns the source of a checkpoint that this job has saved. It is local.
func (s *Site) Fresh(tier int, m *format.Manifest) *fetch.Source {
	return &fetch.Source{FS: s.FS, Dir: s.Dir(tier, m), Manifest: m, Holders: func(file int) []int { return s.nodes[file].Ranks }}
}

// A placement says which node holds each piece, or is to rebuild it.
type placement struct {
	Homes   []int // by piece; negative for none
	Missing []bool
	// Exposed says that the loss of a node may cost more than the scheme repairs.
	Exposed bool
}

// Assemble finds the pieces of a checkpoint wherever they now are, and rebuilds
// those that are missing or damaged. It is ErrCorrupt if too much is lost. It
// also reports whether the redundancy could not be restored. It is collective.
func (s *Site) Assemble(m *format.Manifest) (_ *fetch.Source, exposed bool, _ error) {
	s.tidying.Wait()
	g, err := newGeometry(m)
	if err != nil {
		return nil, false, err
	}
	paths, obstacle := s.survey(g)
	var held []piece
	for p := range paths {
		held = append(held, p)
	}
	holdings, err := collect(s, held)
	if err != nil {
		return nil, false, err
	}
	place, err := team.Decide(s.all, func() (placement, error) { return s.place(g, holdings) })
	if err != nil {
		// What is only out of reach is not lost, and must not lead to an older checkpoint.
		return nil, false, cmp.Or(team.Agree(s.all, obstacle), err)
	}
	if slices.Contains(place.Missing, true) && !s.ReadOnly {
		if err = memory.Survey(s.members); s.leaders != nil {
			err = cmp.Or(err, s.repair(g, place, paths))
		}
		if err = team.Agree(s.all, err); err != nil {
			if place.lacksData() {
				return nil, false, err
			}
			place.Exposed = true
		}
	}
	src := &fetch.Source{FS: s.FS, Dir: s.roots[0], Manifest: m, Holders: func(file int) []int { return s.nodes[place.Homes[dataOf(file)]].Ranks }}
	src.Paths, err = s.sharePaths(paths)
	return src, place.Exposed, err
}

func (p placement) lacksData() bool {
	for n, missing := range p.Missing {
		if missing && piece(n).isData() {
			return true
		}
	}
	return false
}

// place decides, from what each node holds, where every piece is to be.
func (s *Site) place(g *geometry, holdings [][]piece) (placement, error) {
	p := placement{Homes: slices.Repeat([]int{-1}, len(g.sizes)), Missing: make([]bool, len(g.sizes))}
	load := make([]int, len(s.nodes))
	for node, held := range holdings {
		for _, n := range held {
			if p.Homes[n] < 0 || n.file() == node {
				p.Homes[n] = node
			}
		}
		load[node] = len(held)
	}
	var lost []string
	for n, size := range g.sizes {
		if p.Missing[n] = size >= 0 && p.Homes[n] < 0; p.Missing[n] {
			lost = append(lost, g.name(piece(n)))
		}
	}
	rebuildable := len(g.stripes) > 0
	for i, set := range g.m.Local.Sets {
		_, ok := jobs(g.stripes[i], func(n piece) bool { return p.Missing[n] })
		rebuildable = rebuildable && ok
		p.Exposed = !s.house(set, &p, load) || p.Exposed
	}
	switch {
	case len(lost) == 0:
	case p.lacksData() && !rebuildable:
		return p, errs.Corrupt("step %d in the local tier has lost more than the redundancy %q can rebuild: %d files, such as %v",
			g.m.Step, g.m.Local.Scheme, len(lost), lost[:min(len(lost), 6)])
	case p.lacksData() && s.ReadOnly:
		return p, fmt.Errorf("step %d in the local tier needs a rebuild, which a read-only store cannot do", g.m.Step)
	case !s.ReadOnly:
		s.Log.Warn("ckpt: rebuilding lost pieces of a local checkpoint", "step", g.m.Step, "count", len(lost), "files", lost[:min(len(lost), 6)])
	}
	return p, nil
}

// house finds nodes for the missing pieces of a set, and reports whether each of
// its members has a failure domain to itself.
func (s *Site) house(set []int, p *placement, load []int) (apart bool) {
	apart = true
	tenants := map[string]int{} // by domain
	settle := func(n piece) {
		domain := s.nodes[p.Homes[n]].Domain
		if other, taken := tenants[domain]; taken && other != n.file() {
			apart = false
		}
		tenants[domain] = n.file()
	}
	for _, missing := range []bool{false, true} {
		for _, file := range set {
			for _, n := range []piece{dataOf(file), parityOf(file)} {
				if p.Missing[n] != missing {
					continue
				}
				if sibling := p.Homes[n^1]; missing && sibling >= 0 {
					p.Homes[n] = sibling
				} else if missing {
					p.Homes[n] = s.vacancy(tenants, load)
					load[p.Homes[n]] += 2
				}
				settle(n)
			}
		}
	}
	return apart
}

// vacancy returns the emptiest node, in a domain without tenants if there is one.
func (s *Site) vacancy(tenants map[string]int, load []int) (best int) {
	cost := func(node int) int {
		if _, taken := tenants[s.nodes[node].Domain]; taken {
			return load[node] + 1<<30
		}
		return load[node]
	}
	for node := range s.nodes {
		if cost(node) < cost(best) {
			best = node
		}
	}
	return best
}

// repair rebuilds the missing pieces, and adds the caller's to paths. It is
// collective over the leaders.
func (s *Site) repair(g *geometry, place placement, paths map[piece]string) error {
	r := rebuild{team: s.leaders, home: func(p piece) int { return place.Homes[p] }}
	for _, stripes := range g.stripes {
		some, _ := jobs(stripes, func(p piece) bool { return place.Missing[p] })
		r.jobs = append(r.jobs, some...)
	}
	var mine []piece
	var bytes int64
	for p, missing := range place.Missing {
		if missing && place.Homes[p] == s.node {
			mine, bytes = append(mine, piece(p)), bytes+g.sizes[p]
		}
	}
	tier := 0
	for !s.fits(tier, bytes) && tier < len(s.roots)-1 {
		tier++
	}
	dir, created := s.Dir(tier, g.m), map[piece]string{}
	for _, p := range mine {
		created[p] = filepath.Join(dir, g.name(p)+unfinished)
		r.err = cmp.Or(r.err, s.makeDir(tier, dir))
		_ = s.FS.Remove(created[p]) // left by a rebuild that died; if it stays, creating it fails
	}
	release, err := vfs.Reserve(s.FS, dir, bytes)
	defer release()
	r.err = cmp.Or(r.err, err)
	// One rank's failure spoils the others' results, and must not look like damage.
	if err := team.AgreeAs(s.leaders, s.all.Rank(), s.runRebuild(&r, paths, created)); err != nil || len(mine) == 0 {
		return err
	}
	for p, path := range created {
		if err := s.check(g, p, path); err != nil {
			return err
		}
		final := filepath.Join(dir, g.name(p))
		if err := s.FS.Rename(path, final); err != nil {
			return err
		}
		paths[p] = final
	}
	return s.syncNames(dir)
}

// makeDir creates a checkpoint's directory in a tier, unless it exists.
func (s *Site) makeDir(tier int, dir string) error {
	if !s.made[tier] {
		if err := s.makeRoot(tier); err != nil {
			return err
		}
	}
	if err := s.FS.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// sharePaths gives every rank the paths of the data files on its node.
func (s *Site) sharePaths(paths map[piece]string) (map[int]string, error) {
	mine := map[int][]byte{} // a path need not be UTF-8
	for p, path := range paths {
		if p.isData() {
			mine[p.file()] = []byte(path)
		}
	}
	mine, err := team.Announce(s.members, 0, mine, nil)
	files := make(map[int]string, len(mine))
	for file, path := range mine {
		files[file] = string(path)
	}
	return files, err
}
