package nodelocal

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Open implements tier.Tier. It finds the pieces of a checkpoint wherever they now are,
// and rebuilds those that are missing or damaged. It is ErrCorrupt if too much is lost.
//
// While all pieces are there, it leaves the data files unread unless verify is set: the
// restore checks each chunk as it reads it.
func (t *Tier) Open(_ int, m *format.Manifest, verify bool) (*tier.Checkpoint, error) {
	if len(t.roots) == 0 {
		return nil, errs.Corrupt("step %d lies in the node-local tier %s, and CKPT_LOCAL_DIR is not set", m.Step, m.Local.Tier)
	}
	<-t.Idle()
	g, err := newGeometry(m)
	if err != nil {
		return nil, err
	}
	if !verify {
		if c, err := t.openIntact(g); c != nil || err != nil {
			return c, err
		}
	}
	paths, obstacle := t.survey(g, true)
	plan, err := t.locate(g, paths)
	if err != nil {
		// What is only out of reach is not lost, and must not lead to an older checkpoint.
		return nil, cmp.Or(team.Agree(t.All, obstacle), err)
	}
	if lost := plan.lost(g); len(lost) > 0 && !t.ReadOnly {
		if t.All.Rank() == 0 {
			t.Log.Warn("ckpt: rebuilding lost pieces of a local checkpoint", "step", m.Step, "count", len(lost), "files", lost[:min(len(lost), 6)])
		}
		err = memory.Survey(t.Members)
		if t.Leaders != nil {
			err = cmp.Or(err, t.repair(g, plan, paths))
		}
		if err = team.Agree(t.All, err); err != nil {
			if plan.lacksData() {
				return nil, err
			}
			plan.Unprotected = true
		}
	}
	return t.checkpoint(g, plan, paths, false)
}

// openIntact opens a checkpoint whose pieces all have the right size, and whose parity is
// whole. It returns nil for any other.
func (t *Tier) openIntact(g *geometry) (*tier.Checkpoint, error) {
	paths, _ := t.survey(g, false)
	plan, err := t.locate(g, paths)
	intact := err == nil && !slices.Contains(plan.Missing, true)
	for p, path := range paths {
		// No restore reads the parity, so damage to it would show only when it is needed.
		intact = intact && (p.isData() || t.ReadOnly || t.check(g, p, path, true) == nil)
	}
	if intact, err = team.All(t.All, intact); err != nil || !intact {
		return nil, err
	}
	return t.checkpoint(g, plan, paths, true)
}

// locate has rank 0 assign the pieces, given those that each leader has found.
func (t *Tier) locate(g *geometry, paths map[piece]string) (assignment, error) {
	holdings, err := collect(t, slices.Collect(maps.Keys(paths)))
	if err != nil {
		return assignment{}, err
	}
	return team.Decide(t.All, func() (assignment, error) { return t.assign(g, holdings) })
}

// checkpoint gives every rank the paths of the data files on its node.
func (t *Tier) checkpoint(g *geometry, plan assignment, paths map[piece]string, repairable bool) (*tier.Checkpoint, error) {
	mine := map[int][]byte{} // a path need not be UTF-8
	for p, path := range paths {
		if p.isData() {
			mine[p.file()] = []byte(path)
		}
	}
	mine, err := team.Announce(t.Members, 0, mine, nil)
	if err != nil {
		return nil, err
	}
	holders := func(file int) []int { return t.nodes[plan.Holders[dataOf(file)]].Ranks }
	src := &fetch.Source{FS: t.FS, Dir: t.roots[0], Manifest: g.m, Holders: holders, Paths: map[int]string{}}
	for file, path := range mine {
		src.Paths[file] = string(path)
	}
	return &tier.Checkpoint{Source: src, Repairable: repairable, Unprotected: plan.Unprotected}, nil
}

// repair rebuilds the missing pieces, and adds the caller's to paths. It is
// collective over the leaders.
func (t *Tier) repair(g *geometry, plan assignment, paths map[piece]string) error {
	r := rebuild{team: t.Leaders, home: func(p piece) int { return plan.Holders[p] }}
	for _, stripes := range g.stripes {
		some, _ := jobs(stripes, func(p piece) bool { return plan.Missing[p] })
		r.jobs = append(r.jobs, some...)
	}
	var mine []piece
	var bytes int64
	for p, missing := range plan.Missing {
		if missing && plan.Holders[p] == t.node {
			mine, bytes = append(mine, piece(p)), bytes+g.sizes[p]
		}
	}
	place := 0
	for !t.fits(place, bytes) && place < len(t.roots)-1 {
		place++
	}
	dir, created := t.dirOf(place, g.m), map[piece]string{}
	for _, p := range mine {
		created[p] = filepath.Join(dir, g.name(p)+unfinished)
		r.err = cmp.Or(r.err, t.makeDir(place, dir))
		_ = t.FS.Remove(created[p]) // left by a rebuild that died; if it stays, creating it fails
	}
	release, err := vfs.Reserve(t.FS, dir, bytes)
	defer release()
	r.err = cmp.Or(r.err, err)
	// One rank's failure spoils the others' results, and must not look like damage.
	if err := team.AgreeAs(t.Leaders, t.All.Rank(), t.runRebuild(&r, paths, created)); err != nil || len(mine) == 0 {
		return err
	}
	for p, path := range created {
		if err := t.check(g, p, path, true); err != nil {
			return err
		}
		final := filepath.Join(dir, g.name(p))
		if err := t.FS.Rename(path, final); err != nil {
			return err
		}
		paths[p] = final
	}
	return t.syncNames(dir)
}
