package nodelocal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
)

// Names do not tell which places are one directory. Two places of a node may be, through a
// variable or a link, and a burst buffer is one directory for many nodes. Device numbers
// differ from node to node, so the nodes find out by leaving a tag in each place
// and looking for the tags of the others.

// A mount is one place on one node.
type mount struct{ Node, Place int }

const tagPrefix = "mark-"

// discover learns which places are one directory, and drops a place that is an
// earlier one on every node. It returns, for each place and node, the lowest node
// that has the same directory. It is collective.
func (t *Tier) discover() (owners [][]int, _ error) {
	tag, err := team.Decide(t.All, func() (string, error) { return tagPrefix + rand.Text(), nil })
	if err != nil {
		return nil, err
	}
	for place := 0; t.Leaders != nil && place < len(t.roots); place++ {
		t.leaveTag(place, tag)
	}
	if err := team.Agree(t.All, nil); err != nil {
		return nil, err
	}
	var mine []mount
	for place := 0; t.Leaders != nil && place < len(t.roots); place++ {
		mine = append(mine, t.readTag(place, tag))
	}
	tags, err := collect(t, mine)
	if tags, err = team.Announce(t.All, 0, tags, err); err != nil {
		return nil, err
	}
	for place := len(t.roots) - 1; place > 0; place-- {
		if slices.ContainsFunc(tags, func(node []mount) bool { return !slices.Contains(node[:place], node[place]) }) {
			continue
		}
		if t.All.Rank() == 0 {
			t.Log.Info("ckpt: a local tier is the same directory as an earlier one", "tier", t.Dirs[place])
		}
		t.Dirs, t.roots, t.made = slices.Delete(t.Dirs, place, place+1), slices.Delete(t.roots, place, place+1), slices.Delete(t.made, place, place+1)
		for node := range tags {
			tags[node] = slices.Delete(tags[node], place, place+1)
		}
	}
	t.viewers, owners = make([][]int, len(t.roots)), make([][]int, len(t.roots))
	for place := range t.roots {
		lowest := map[mount]int{}
		for node := range tags {
			p := tags[node][place]
			if _, seen := lowest[p]; !seen {
				lowest[p] = node
			}
			owners[place] = append(owners[place], lowest[p])
			if p == tags[t.node][place] {
				t.viewers[place] = append(t.viewers[place], node)
			}
		}
	}
	return owners, nil
}

// leaveTag names the caller's mount in a place, unless another has been first.
// The tag is two directories, which need no room for data.
func (t *Tier) leaveTag(place int, tag string) {
	if dir := filepath.Join(t.roots[place], tag); t.made[place] && t.FS.Mkdir(dir) == nil {
		_ = t.FS.Mkdir(filepath.Join(dir, fmt.Sprint(t.node, " ", place))) // see readTag
	}
}

// readTag returns the mount that was first in a place. If the place has no tag, it
// could not be written, and counts as the caller's own. Should it be shared after all, no harm
// follows, because every node deletes only the checkpoints that no node needs.
func (t *Tier) readTag(place int, tag string) (first mount) {
	names, _ := t.FS.ReadDir(filepath.Join(t.roots[place], tag))
	if len(names) == 1 {
		if _, err := fmt.Sscan(names[0], &first.Node, &first.Place); err == nil {
			return first
		}
	}
	return mount{t.node, place}
}

// removeTag deletes a tag, which may be this job's or a dead one's.
func (t *Tier) removeTag(dir string) error {
	names, err := t.FS.ReadDir(dir)
	for _, name := range names {
		err = errors.Join(err, t.FS.Remove(filepath.Join(dir, name)))
	}
	return errors.Join(err, t.FS.Remove(dir))
}

// formSets divides the nodes into sets. Nodes that share the first place lose their
// pieces together, so their failure domains become one.
func (t *Tier) formSets(owners [][]int) (err error) {
	merged := map[string]string{}
	find := func(domain string) string {
		for next, ok := merged[domain]; ok; next, ok = merged[domain] {
			domain = next
		}
		return domain
	}
	for node, owner := range owners[0] {
		if own, other := find(t.nodes[node].Domain), find(t.nodes[owner].Domain); own != other {
			merged[own] = other
		}
	}
	domains := make([]string, len(t.nodes))
	for i := range t.nodes {
		t.nodes[i].Domain = find(t.nodes[i].Domain)
		domains[i] = t.nodes[i].Domain
	}
	if t.sets, err = t.scheme.Sets(domains, t.SetSize); err != nil && len(merged) > 0 {
		return fmt.Errorf("%w; nodes that share the directory %s are one domain", err, t.Dirs[0])
	}
	t.unsafe = make([]bool, len(t.roots))
	for place := range t.unsafe {
		for _, set := range t.sets {
			dirs := map[int]bool{}
			for _, node := range set {
				dirs[owners[place][node]] = true
			}
			t.unsafe[place] = t.unsafe[place] || len(dirs) < len(set)
		}
	}
	return err
}
