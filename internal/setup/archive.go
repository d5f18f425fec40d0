package setup

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/tier"
	"github.com/ckpt-go/ckpt/internal/tier/bucket"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/tier/home"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// locateArchive returns the full name of the archive, or "" if the job has none. It changes nothing,
// so it comes before any tier is opened. It is collective.
func (b *builder) locateArchive() (string, error) {
	if o := &b.opts; o.Archive == none || o.ReadOnly || o.Guest {
		return "", nil
	}
	dir, err := team.Decide(b.Team, func() ([]byte, error) { // a path need not be UTF-8
		dir, err := b.checkArchiveName(b.opts.Archive)
		if err == nil {
			err = b.checkMilestones()
		}
		return []byte(dir), err
	})
	if err != nil {
		return "", fmt.Errorf("CKPT_ARCHIVE: %w", err)
	}
	return string(dir), nil
}

// checkArchiveName is no parser of the setting, since those quote the text, and a URL may hold a password.
func (b *builder) checkArchiveName(name string) (dir string, err error) {
	if err := checkDirName(name); err != nil {
		return "", err
	}
	if slices.Contains(slices.Concat(setting.True, setting.Auto), strings.ToLower(name)) || strings.ContainsAny(name[:1], "~$") {
		return "", fmt.Errorf("want the path or URL of a store, or none, and nothing is expanded; write %q for a directory of that name", "./"+name)
	}
	if dir, err = vfs.Abs(name); err != nil {
		return "", err
	}
	if b.storeEncloses(dir) {
		return "", fmt.Errorf("%s is the store itself or lies inside it, and would be lost with it", dir)
	}
	return dir, nil
}

// storeEncloses reports whether dir is the store or lies inside it. Neither need exist yet.
func (b *builder) storeEncloses(dir string) bool {
	if vfs.IsURL(dir) || vfs.IsURL(b.dir) {
		return strings.HasPrefix(dir+"/", b.dir+"/")
	}
	store := followLinks(b.dir)
	storeInfo, absence := b.FS.Stat(store)
	for dir = followLinks(dir); dir != store; dir = filepath.Dir(dir) {
		if info, err := b.FS.Stat(dir); err == nil && absence == nil && vfs.SameFile(info, storeInfo) { // mounted twice
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
	return true
}

// followLinks resolves the symbolic links in as much of an absolute path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}

// checkMilestones returns an error unless the job is going to have milestones.
func (b *builder) checkMilestones() error {
	stored, err := tier.ReadPolicy(directory.Store{FS: b.FS, Dir: b.dir})
	switch named := b.config.Policy; {
	case named.Follow(stored).Milestones.On():
		return nil
	case named.Milestones == (tier.Milestones{}) && err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot tell whether the store has milestones: %w", err)
	}
	return errors.New("only milestones are archived, and the store has no policy for them; set CKPT_MILESTONE")
}

// An archiveTier is a store that serves as another's archive, and goes by that name in reports.
type archiveTier struct{ home.Tier }

func (archiveTier) Places() []string { return []string{format.ArchiveTier} }

// Close does not fail a job that had no time to wait for it. The lock ends with the process.
func (t archiveTier) Close() error {
	if err := t.Tier.Close(); !errors.Is(err, vfs.ErrAbandoned) {
		return err
	}
	return nil
}

// openArchive opens the store in dir as the archive. It is collective.
func (b *builder) openArchive(dir string) error {
	t, err := b.Team.Split(0) // since it goes on beside saves and flushes
	if err != nil {
		return err
	}
	quit := make(chan struct{})
	dial := bucket.Dial.Until(quit)
	a := &engine.Archive{
		Level: engine.Level{Team: t, Layout: home.NodeLayout(dir, dial), LayoutName: LayoutNode, Keep: tier.KeepAll},
		Name:  dir, Abandon: sync.OnceFunc(func() { close(quit) }),
	}
	b.config.Archive = a // for engine.Release, after a failure
	opened, err := home.OpenWith(directory.Config{Team: t, FS: vfs.Until(b.FS, quit), Clock: b.Clock, Log: b.Log, Dir: dir}, dial)
	if err != nil {
		return err
	}
	a.Tier, a.Records = archiveTier{opened}, opened
	if err := team.OnFirst(t, func() error { return pairArchive(b.config.Home, opened) }); err != nil {
		return err
	}
	return b.addGroup(&a.Level)
}

// A store and its archive have the same random text in these records, wherever either is moved.
const sourceRecord, archiveRecord = "ckpt.source", "ckpt.archive-of"

// pairArchive refuses an archive that holds the milestones of another store. Among those, a
// recovery could take another run's state for the newest. Only rank 0 calls it.
func pairArchive(store tier.Records, archive home.Tier) error {
	own, err := store.Get(sourceRecord)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	paired, err := archive.Get(archiveRecord)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case len(paired) > 0 && bytes.Equal(paired, own):
		return nil
	}
	entries, err := archive.List()
	if err == nil && len(paired) > 0 && len(entries) > 0 {
		return errs.Mismatch("it holds the milestones of another store; name a new archive, or delete its %s if it is this store's", archiveRecord)
	}
	if err == nil && len(own) == 0 {
		own = []byte(rand.Text())
		err = store.Put(sourceRecord, own)
	}
	if err != nil {
		return err
	}
	return archive.Put(archiveRecord, own)
}
