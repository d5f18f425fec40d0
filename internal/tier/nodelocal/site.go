package nodelocal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config describes the tiers of one store.
type Config struct {
	FS  vfs.FS
	Log *slog.Logger // of the calling rank
	// Store is the store's identity.
	Store string
	// Tiers are directories, fastest first, with variables that each node expands.
	Tiers   []string
	Scheme  string
	SetSize int
	// Domains names each node's failure domain: text with variables, or pairs of
	// a host pattern and a name. Empty makes each host a domain.
	Domains  string
	Memory   int64 // a cap, if positive
	ReadOnly bool
}

// A Site is the local storage of a job's nodes, as one rank sees it.
type Site struct {
	Config
	all     team.Team
	members team.Team // the ranks of the caller's node
	leaders team.Team // one rank of each node; nil on the others
	set     team.Team // the leaders of the caller's set
	nodes   []node
	node    int // the caller's
	scheme  Scheme
	sets    [][]int
	roots   []string // the store's directory in each tier of this node
	made    []bool   // whether each of those is known to be durable and private
	sharers [][]int  // the nodes that see each of those, in order; the first keeps it tidy
	exposed []bool   // whether two members of a set share a tier, which then takes only copies

	tidying sync.WaitGroup
}

type node struct {
	Host, Domain string
	Ranks        []int
}

// Open prepares the tiers. Leaders is the team of each node's first member, and
// nil on other ranks. It is collective over all.
func Open(c Config, all, members, leaders team.Team) (*Site, error) {
	s := &Site{Config: c, all: all, members: members, leaders: leaders}
	me, err := s.describeNode()
	if err := team.Agree(all, err); err != nil {
		return nil, err
	}
	if err := s.meet(me); err != nil {
		return nil, err
	}
	s.sharers = slices.Repeat([][]int{{s.node}}, len(s.roots))
	if c.ReadOnly {
		return s, nil
	}
	if s.scheme, err = ParseScheme(c.Scheme); err != nil {
		return nil, err
	}
	s.made = make([]bool, len(s.roots))
	for tier := 0; leaders != nil && tier < len(s.roots); tier++ {
		if err := s.makeRoot(tier); err != nil {
			s.Log.Warn("ckpt: a local tier is unusable", "node", me.Host, "err", err)
		}
	}
	keepers, err := s.discover()
	if err != nil {
		return nil, err
	}
	if err := s.formSets(keepers); err != nil {
		return nil, fmt.Errorf("CKPT_REDUNDANCY=%s: %w", c.Scheme, err)
	}
	if leaders == nil {
		return s, nil
	}
	s.set, err = leaders.Split(max(s.mySet(), 0))
	return s, err
}

func (s *Site) describeNode() (me node, err error) {
	expand := func(setting, text string) string {
		return os.Expand(text, func(name string) string {
			if os.Getenv(name) == "" {
				err = fmt.Errorf("%s uses $%s, which is not set on %s", setting, name, me.Host)
			}
			return os.Getenv(name)
		})
	}
	if me.Host, err = os.Hostname(); err != nil {
		return me, err
	}
	for _, tier := range s.Tiers {
		dir, absErr := vfs.Abs(expand("CKPT_LOCAL_DIR", tier))
		err = cmp.Or(err, absErr)
		s.roots = append(s.roots, filepath.Join(dir, rootPrefix()+s.Store))
	}
	if !strings.Contains(s.Domains, "=") {
		me.Domain = cmp.Or(expand("CKPT_DOMAINS", s.Domains), me.Host)
		return me, err
	}
	for pair := range strings.SplitSeq(s.Domains, ",") {
		pattern, name, _ := strings.Cut(pair, "=")
		if match, _ := path.Match(strings.ToLower(strings.TrimSpace(pattern)), strings.ToLower(me.Host)); match {
			me.Domain = strings.TrimSpace(name)
			return me, err
		}
	}
	return me, fmt.Errorf("no pattern in CKPT_DOMAINS=%q matches the host %s", s.Domains, me.Host)
}

// meet tells every rank of all nodes.
func (s *Site) meet(me node) error {
	ranks := make([]int64, s.members.Size())
	ranks[s.members.Rank()] = int64(s.all.Rank())
	if err := s.members.Allreduce(ranks, team.Sum); err != nil {
		return err
	}
	for _, rank := range ranks {
		me.Ranks = append(me.Ranks, int(rank))
	}
	nodes, err := collect(s, me)
	if s.nodes, err = team.Announce(s.all, 0, nodes, err); err != nil {
		return err
	}
	s.node = slices.IndexFunc(s.nodes, func(n node) bool { return n.Ranks[0] == me.Ranks[0] })
	return nil
}

// collect returns the value of each node's leader on rank 0.
func collect[T any](s *Site, value T) ([]T, error) {
	if s.leaders == nil {
		return nil, nil
	}
	message, _ := json.Marshal(value)
	messages, err := team.Gather(s.leaders, message)
	values := make([]T, len(messages))
	for i := range messages {
		err = cmp.Or(err, json.Unmarshal(messages[i], &values[i]))
	}
	return values, err
}

// rootPrefix begins the names of all the user's directories in a tier.
func rootPrefix() string { return fmt.Sprintf("ckpt-%d-", os.Getuid()) }

// Base returns the directory that a tier names on the caller's node. It is local.
func (s *Site) Base(tier int) string { return filepath.Dir(s.roots[tier]) }

// makeRoot creates the store's directory in a tier that other users share.
func (s *Site) makeRoot(tier int) error {
	err := vfs.MkdirAll(s.FS, s.roots[tier])
	if err == nil {
		err = s.FS.Protect(s.roots[tier])
	}
	s.made[tier] = err == nil
	return err
}

func (s *Site) mySet() int {
	return slices.IndexFunc(s.sets, func(set []int) bool { return slices.Contains(set, s.node) })
}

// Dir returns the directory of a checkpoint in a tier of the caller's node. The
// attempt is in its name, so pieces of another attempt are never taken for its
// own. It is local.
func (s *Site) Dir(tier int, m *format.Manifest) string {
	return filepath.Join(s.roots[tier], fmt.Sprintf("%08d-%x", m.Sequence, format.Checksum([]byte(m.Attempt))))
}

// Choose returns the first tier, from the given one on, in which every node has
// room for the bytes of its ranks and for parity. It returns -1 if there is none.
// It is collective.
func (s *Site) Choose(from int, bytes int64) (int, error) {
	s.tidying.Wait()
	if err := memory.Survey(s.members); err != nil {
		return 0, err
	}
	mine := []int64{bytes + bytes/512 + 16<<10} // with padding and index
	if err := s.members.Allreduce(mine, team.Sum); err != nil {
		return 0, err
	}
	most := slices.Clone(mine)
	if err := s.all.Allreduce(most, team.Max); err != nil {
		return 0, err
	}
	need := mine[0]
	if set := s.mySet(); set >= 0 {
		need += most[0] * int64(s.scheme.Parity) / int64(s.scheme.width(len(s.sets[set]))-s.scheme.Parity)
	}
	full := make([]int64, len(s.roots))
	for tier := range full {
		if tier < from || s.exposed[tier] || s.leaders != nil && !s.fits(tier, need*int64(len(s.sharers[tier]))) {
			full[tier] = 1
		}
	}
	err := s.all.Allreduce(full, team.Max)
	return slices.Index(full, 0), err
}

func (s *Site) fits(tier int, bytes int64) bool {
	free, err := s.FS.Free(s.roots[tier])
	// The directory may have been wiped, or have failed halfway through its making.
	if (!s.made[tier] || errors.Is(err, os.ErrNotExist)) && s.makeRoot(tier) == nil {
		free, err = s.FS.Free(s.roots[tier])
	}
	return s.made[tier] && err == nil && free >= bytes
}

// Prepare creates the directory of an attempt on every node. It is collective.
func (s *Site) Prepare(tier int, m *format.Manifest) error {
	var err error
	if s.leaders != nil {
		err = s.makeDir(tier, s.Dir(tier, m))
	}
	return team.Agree(s.all, err)
}

// Close waits for the background work, and frees the site's own team. It is collective.
func (s *Site) Close() error {
	if s.tidying.Wait(); s.set == nil {
		return nil
	}
	return s.set.Free()
}
