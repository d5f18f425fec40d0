package nodelocal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
)

// Names do not tell which tiers are one directory: two of a node's may be, through
// a variable or a link, and a burst buffer is one for many nodes. Device numbers
// differ from node to node, so the nodes find out by leaving marks.

// A spot is a tier of a node.
type spot struct{ Node, Tier int }

const markPrefix = "mark-"

// discover learns which tiers are one directory, and drops a tier that is an
// earlier one on every node. It returns, for each tier and node, the lowest node
// that has the same directory. It is collective.
func (s *Site) discover() (keepers [][]int, _ error) {
	mark, err := team.Decide(s.all, func() (string, error) { return markPrefix + rand.Text(), nil })
	if err != nil {
		return nil, err
	}
	for tier := 0; s.leaders != nil && tier < len(s.roots); tier++ {
		s.leaveMark(tier, mark)
	}
	if err := team.Agree(s.all, nil); err != nil {
		return nil, err
	}
	var mine []spot
	for tier := 0; s.leaders != nil && tier < len(s.roots); tier++ {
		mine = append(mine, s.readMark(tier, mark))
	}
	marks, err := collect(s, mine)
	if marks, err = team.Announce(s.all, 0, marks, err); err != nil {
		return nil, err
	}
	for tier := len(s.roots) - 1; tier > 0; tier-- {
		if slices.ContainsFunc(marks, func(node []spot) bool { return !slices.Contains(node[:tier], node[tier]) }) {
			continue
		}
		if s.all.Rank() == 0 {
			s.Log.Info("ckpt: a local tier is the same directory as an earlier one", "tier", s.Tiers[tier])
		}
		s.Tiers, s.roots, s.made = slices.Delete(s.Tiers, tier, tier+1), slices.Delete(s.roots, tier, tier+1), slices.Delete(s.made, tier, tier+1)
		for node := range marks {
			marks[node] = slices.Delete(marks[node], tier, tier+1)
		}
	}
	s.sharers, keepers = make([][]int, len(s.roots)), make([][]int, len(s.roots))
	for tier := range s.roots {
		lowest := map[spot]int{}
		for node := range marks {
			p := marks[node][tier]
			if _, seen := lowest[p]; !seen {
				lowest[p] = node
			}
			if keepers[tier] = append(keepers[tier], lowest[p]); p == marks[s.node][tier] {
				s.sharers[tier] = append(s.sharers[tier], node)
			}
		}
	}
	return keepers, nil
}

// leaveMark names the caller's spot in a tier, unless another has been first.
// The mark is two directories, which need no room for data.
func (s *Site) leaveMark(tier int, mark string) {
	if dir := filepath.Join(s.roots[tier], mark); s.made[tier] && s.FS.Mkdir(dir) == nil {
		_ = s.FS.Mkdir(filepath.Join(dir, fmt.Sprint(s.node, " ", tier))) // see readMark
	}
}

// readMark returns the spot that was first in a tier. A tier without a mark counts
// as private: it is unusable for now, and sharing it unawares deletes nothing that is kept.
func (s *Site) readMark(tier int, mark string) (first spot) {
	names, _ := s.FS.ReadDir(filepath.Join(s.roots[tier], mark))
	if len(names) == 1 {
		if _, err := fmt.Sscan(names[0], &first.Node, &first.Tier); err == nil {
			return first
		}
	}
	return spot{s.node, tier}
}

// removeMark is for tidying, which follows Open, and so also finds those of dead jobs.
func (s *Site) removeMark(dir string) error {
	spots, err := s.FS.ReadDir(dir)
	for _, name := range spots {
		err = errors.Join(err, s.FS.Remove(filepath.Join(dir, name)))
	}
	return errors.Join(err, s.FS.Remove(dir))
}

// formSets divides the nodes into sets. Nodes that share the first tier lose their
// pieces together, so their failure domains become one.
func (s *Site) formSets(keepers [][]int) (err error) {
	merged := map[string]string{}
	find := func(domain string) string {
		for next, ok := merged[domain]; ok; next, ok = merged[domain] {
			domain = next
		}
		return domain
	}
	for node, keeper := range keepers[0] {
		if own, other := find(s.nodes[node].Domain), find(s.nodes[keeper].Domain); own != other {
			merged[own] = other
		}
	}
	domains := make([]string, len(s.nodes))
	for i := range s.nodes {
		s.nodes[i].Domain = find(s.nodes[i].Domain)
		domains[i] = s.nodes[i].Domain
	}
	if s.sets, err = s.scheme.Sets(domains, s.SetSize); err != nil && len(merged) > 0 {
		return fmt.Errorf("%w; nodes that share the directory %s are one domain", err, s.Tiers[0])
	}
	s.exposed = make([]bool, len(s.roots))
	for tier := range s.exposed {
		for _, set := range s.sets {
			dirs := map[int]bool{}
			for _, node := range set {
				dirs[keepers[tier][node]] = true
			}
			s.exposed[tier] = s.exposed[tier] || len(dirs) < len(set)
		}
	}
	return err
}
