package setup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/aggregate"
	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
	"github.com/ckpt-go/ckpt/internal/tier/nodelocal"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// openLevels opens the store's tiers, from the home to the fastest, and then the archive. Each level is
// added before it is complete, so that engine.Release finds it after a failure. It is collective.
func (b *builder) openLevels() error {
	archive, err := b.locateArchive()
	if err != nil {
		return err
	}
	opened, err := b.openHome()
	if err != nil {
		return err
	}
	b.config.Home = opened
	if err := b.openNodeLocal(opened.NewLedger()); err != nil || archive == "" {
		return err
	}
	if err := b.openArchive(archive); err != nil {
		return fmt.Errorf("CKPT_ARCHIVE: cannot open %s: %w", archive, err)
	}
	return nil
}

func (b *builder) addFastest(level *engine.Level) *engine.Level {
	b.config.Levels = slices.Insert(b.config.Levels, 0, level)
	return level
}

func (b *builder) openHome() (_ home.Tier, err error) {
	o, t := &b.opts, b.Team
	if vfs.IsURL(b.dir) && !o.ReadOnly {
		if err := o.checkForBucket(); err != nil {
			return nil, err
		}
	}
	if o.LocalDir != none && !o.ReadOnly {
		if t, err = t.Split(0); err != nil { // for flushes, which go on beside the saves
			return nil, err
		}
	}
	level := b.addFastest(&engine.Level{Team: t, LayoutName: o.Layout})
	opened, err := home.Open(directory.Config{
		Team: t, FS: b.FS, Clock: b.Clock, Log: b.Log, Dir: b.dir, ReadOnly: o.ReadOnly,
		Incremental: o.Incremental == On, FullEvery: o.FullEvery,
	})
	if err != nil {
		return nil, err
	}
	level.Tier = opened
	if o.ReadOnly {
		return opened, nil
	}
	if err := b.addGroup(level); err != nil {
		return nil, err
	}
	level.Layout, err = b.chooseLayout(level.Group)
	return opened, err
}

// addGroup gives a home the groups through which it is written. It is collective.
func (b *builder) addGroup(level *engine.Level) (err error) {
	if level.Group, err = stage.NewGroup(level.Team, b.opts.GroupSize); err != nil {
		return err
	}
	return level.Group.MapRings()
}

func (b *builder) openNodeLocal(ledger tier.Ledger) (err error) {
	o := &b.opts
	level := b.addFastest(&engine.Level{Team: b.Team, LayoutName: LayoutNode, Keep: o.LocalKeep})
	if o.LocalDir == none {
		level.Tier = nodelocal.Unconfigured(ledger)
		return nil
	}
	// Each group is a whole node, so that losing a node loses one data file.
	if level.Group, err = stage.NewGroup(b.Team, 0); err != nil {
		return err
	}
	local, err := nodelocal.Open(nodelocal.Config{
		All: b.Team, Members: level.Group.Members(), Leaders: level.Group.Leaders(),
		Ledger: ledger, FS: b.FS, Clock: b.Clock, Log: b.Log, Getenv: func(name string) string { return b.Env[name] },
		Dirs: strings.Split(o.LocalDir, ":"), Scheme: o.Redundancy, SetSize: o.SetSize, Domains: o.Domains,
		Memory: o.Buffer, ReadOnly: o.ReadOnly,
	})
	if err != nil {
		return err
	}
	level.Tier = local
	b.space.RanksOnNode = level.Group.Members().Size()
	for place := range local.Places() {
		b.space.Local = append(b.space.Local, local.Base(place))
	}
	if o.ReadOnly {
		return nil
	}
	// The slower places keep one more, since their copy of the newest is made after the commit.
	level.Layout, level.Spare = aggregate.NodeFiles{}, min(len(local.Places())-1, 1)
	return level.Group.MapRings()
}
