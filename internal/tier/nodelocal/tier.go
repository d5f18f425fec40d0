package nodelocal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/clock"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/task"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A Config describes the node-local storage of one store.
type Config struct {
	// All is the job's ranks, Members those of the caller's node, and Leaders the first
	// member of each node. Leaders is nil on other ranks.
	All, Members, Leaders team.Team

	Ledger tier.Ledger
	FS     vfs.FS
	Clock  clock.Clock
	Log    *slog.Logger // of the calling rank
	Getenv func(name string) string
	// Dirs are the tier's places, fastest first, with variables that each node expands.
	Dirs    []string
	Scheme  string
	SetSize int
	// Domains names each node's failure domain: text with variables, or pairs of
	// a host pattern and a name. If it is empty, each host is a domain.
	Domains  string
	Memory   int64 // a cap on buffers, if positive
	ReadOnly bool
}

// A Tier is the local storage of a job's nodes, as one rank sees it. It implements tier.Tier.
type Tier struct {
	tier.Catalog
	Config
	identity string // the store's
	nodes    []node
	node     int // the caller's
	scheme   Scheme
	sets     [][]int   // the nodes that protect each other
	set      team.Team // the leaders of the caller's set

	// These have an element for each place.
	roots   []string // the store's directory there, on this node
	made    []bool   // whether that directory is known to be durable and private
	viewers [][]int  // the nodes that see the same directory, in order; the first cleans it
	unsafe  []bool   // whether two members of a set share the place, which then takes only copies

	sealed  *attempt // on a leader, the last attempt, until Remove copies it to slower places
	cleaner task.Runner
}

type node struct {
	Host, Domain string
	Ranks        []int
}

// Open returns the tier and, unless that is read-only, starts to delete the files that
// dead jobs have left. It is collective.
func Open(c Config) (*Tier, error) {
	t := &Tier{Catalog: c.Ledger, Config: c}
	if err := t.open(); err != nil {
		_ = t.Close() // all ranks must return the same error
		return nil, err
	}
	return t, nil
}

func (t *Tier) open() (err error) {
	if t.identity, err = team.Decide(t.All, t.Ledger.Identity); err != nil {
		return err
	}
	me, err := t.describeNode()
	if err := team.Agree(t.All, err); err != nil {
		return err
	}
	if err := t.meet(me); err != nil {
		return err
	}
	t.viewers = slices.Repeat([][]int{{t.node}}, len(t.roots))
	if t.ReadOnly {
		return nil
	}
	if t.scheme, err = ParseScheme(t.Scheme); err != nil {
		return err
	}
	t.made = make([]bool, len(t.roots))
	for place := 0; t.Leaders != nil && place < len(t.roots); place++ {
		if err := t.makeRoot(place); err != nil {
			t.Log.Warn("ckpt: a local tier is unusable", "node", me.Host, "err", err)
		}
	}
	owners, err := t.discover()
	if err != nil {
		return err
	}
	if err := t.formSets(owners); err != nil {
		return fmt.Errorf("CKPT_REDUNDANCY=%s: %w", t.Scheme, err)
	}
	if t.Leaders != nil {
		if t.set, err = t.Leaders.Split(max(t.mySet(), 0)); err != nil {
			return err
		}
	}
	return t.Remove(nil, nil)
}

// describeNode finds the caller's directories and failure domain.
func (t *Tier) describeNode() (me node, err error) {
	me.Host = t.All.Host()
	expand := func(setting, text string) string {
		return os.Expand(text, func(name string) string {
			if t.Getenv(name) == "" {
				err = fmt.Errorf("%s uses $%s, which is not set on %s", setting, name, me.Host)
			}
			return t.Getenv(name)
		})
	}
	for _, entry := range t.Dirs {
		dir, absErr := vfs.Abs(expand("CKPT_LOCAL_DIR", entry))
		err = cmp.Or(err, absErr)
		t.roots = append(t.roots, filepath.Join(dir, RootPrefix()+t.identity))
	}
	if !strings.Contains(t.Domains, "=") {
		me.Domain = cmp.Or(expand("CKPT_DOMAINS", t.Domains), me.Host)
		return me, err
	}
	for pair := range strings.SplitSeq(t.Domains, ",") {
		pattern, name, _ := strings.Cut(pair, "=")
		if match, _ := path.Match(strings.ToLower(strings.TrimSpace(pattern)), strings.ToLower(me.Host)); match {
			me.Domain = strings.TrimSpace(name)
			return me, err
		}
	}
	return me, fmt.Errorf("no pattern in CKPT_DOMAINS=%q matches the host %s", t.Domains, me.Host)
}

// meet tells every rank of all nodes.
func (t *Tier) meet(me node) error {
	ranks := make([]int64, t.Members.Size())
	ranks[t.Members.Rank()] = int64(t.All.Rank())
	if err := t.Members.Allreduce(ranks, team.Sum); err != nil {
		return err
	}
	for _, rank := range ranks {
		me.Ranks = append(me.Ranks, int(rank))
	}
	nodes, err := collect(t, me)
	if t.nodes, err = team.Announce(t.All, 0, nodes, err); err != nil {
		return err
	}
	t.node = slices.IndexFunc(t.nodes, func(n node) bool { return n.Ranks[0] == me.Ranks[0] })
	return nil
}

// collect returns the value of each node's leader on rank 0.
func collect[T any](t *Tier, value T) ([]T, error) {
	if t.Leaders == nil {
		return nil, nil
	}
	return team.Collect(t.Leaders, value)
}

// RootPrefix begins the names of all the user's directories in a place.
func RootPrefix() string { return fmt.Sprintf("ckpt-%d-", os.Getuid()) }

// Places implements tier.Tier.
func (t *Tier) Places() []string { return t.Dirs }

// Base returns the directory that a place names on the caller's node. It is local.
func (t *Tier) Base(place int) string { return filepath.Dir(t.roots[place]) }

// makeRoot creates the store's directory in a place, which other users may also use.
func (t *Tier) makeRoot(place int) error {
	err := vfs.MkdirAll(t.FS, t.roots[place])
	if err == nil {
		err = t.FS.Protect(t.roots[place])
	}
	t.made[place] = err == nil
	return err
}

func (t *Tier) mySet() int {
	return slices.IndexFunc(t.sets, func(set []int) bool { return slices.Contains(set, t.node) })
}

// dirOf returns the directory of a checkpoint in a place of the caller's node. Its name
// depends on the attempt, so the pieces of another attempt are never taken for its own.
func (t *Tier) dirOf(place int, m *format.Manifest) string {
	return filepath.Join(t.roots[place], fmt.Sprintf("%08d-%x", m.Sequence, format.Checksum([]byte(m.Attempt))))
}

// makeDir creates a checkpoint's directory in a place, unless it exists.
func (t *Tier) makeDir(place int, dir string) error {
	if !t.made[place] {
		if err := t.makeRoot(place); err != nil {
			return err
		}
	}
	if err := t.FS.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// fits reports whether a place of the caller's node is usable, and has so many bytes free.
func (t *Tier) fits(place int, bytes int64) bool {
	free, err := t.FS.Free(t.roots[place])
	// The directory may have been wiped, or have failed halfway through its making.
	if (!t.made[place] || errors.Is(err, os.ErrNotExist)) && t.makeRoot(place) == nil {
		free, err = t.FS.Free(t.roots[place])
	}
	return t.made[place] && err == nil && free >= bytes
}

// Close implements tier.Tier.
func (t *Tier) Close() error {
	<-t.Idle()
	if t.set == nil {
		return nil
	}
	return t.set.Free()
}

// Unconfigured returns the tier of a job that has no CKPT_LOCAL_DIR. It has no places,
// but it lists the checkpoints of the ledger, so that a restore says why it cannot read
// them, and never takes the store for empty.
func Unconfigured(l tier.Ledger) tier.Tier { return &Tier{Catalog: l} }
