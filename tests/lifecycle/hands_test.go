package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// This file has what people and purges do to directories.

const maxStores = 3

// byHand changes files on rank 0, while the others wait.
func (w *world) byHand(change func() error) {
	w.Check(team.Agree(w.team, nil))
	_, err := team.Decide(w.team, func() (struct{}, error) { return struct{}{}, change() })
	w.must(err)
}

// onDirectory changes the directory that a store's path leads to, which it makes first if need be.
func (w *world) onDirectory(s *store, change func(dir string) error) {
	w.byHand(func() error {
		if err := os.MkdirAll(s.path, 0o700); err != nil {
			return err
		}
		dir, err := filepath.EvalSymlinks(s.path)
		return errors.Join(err, change(dir))
	})
}

func (w *world) copy(s *store) {
	if len(w.stores) == maxStores {
		return
	}
	twin := *s
	twin.path, twin.checkpoints, twin.job = w.newPath("store"), slices.Clone(s.checkpoints), nil
	for i := range twin.checkpoints {
		twin.checkpoints[i].borrowed = true
	}
	w.tell(s, "copies", "to", filepath.Base(twin.path))
	w.onDirectory(s, func(dir string) error { return exec.Command("cp", "-a", "--dereference", dir, twin.path).Run() })
	w.stores = append(w.stores, &twin)
}

// copyUnderJob copies a store between two saves of its job.
func (w *world) copyUnderJob(s *store) {
	w.flush(s)
	w.heard(s.job.call(func(*outcome) error { return s.job.store.Wait() }))
	w.copy(s)
}

func (w *world) rename(s *store) {
	to := w.newPath("store")
	w.tell(s, "renames", "to", filepath.Base(to))
	w.onDirectory(s, func(string) error { return os.Rename(s.path, to) })
	s.path = to
}

func (w *world) link(s *store) {
	link := w.newPath("store")
	w.tell(s, "links", "from", filepath.Base(link))
	w.onDirectory(s, func(dir string) error { return os.Symlink(dir, link) })
	s.path = link
}

func (w *world) delete(s *store) {
	w.tell(s, "deletions")
	w.onDirectory(s, func(dir string) error { return errors.Join(os.RemoveAll(dir), os.RemoveAll(s.path)) })
	*s = store{path: s.path, floor: -1}
}

// purge removes all checkpoints, or only their files, and leaves the rest.
func (w *world) purge(s *store) {
	patterns := pick(w, []string{"ckpt-*"}, []string{"ckpt-*/*", "ckpt-*.local"})
	w.tell(s, "purges", patterns)
	w.onDirectory(s, func(dir string) (err error) {
		for _, pattern := range patterns {
			for _, path := range testkit.Glob(dir, pattern) {
				err = errors.Join(err, os.RemoveAll(path))
			}
		}
		return err
	})
	for i := range s.checkpoints {
		s.checkpoints[i].inMain, s.checkpoints[i].tier = false, unknownTier
	}
	s.floor = -1
}

// onNewest changes the newest whole checkpoint of the main directory, and returns its step, or 0.
func (w *world) onNewest(s *store, change func(dir string) error) (step int) {
	w.byHand(func() error {
		for _, dir := range slices.Backward(testkit.Glob(s.path, "ckpt-????????")) {
			if m, _, err := directory.ReadManifest(vfs.OS{}, dir); err == nil {
				step = m.Step
				return change(dir)
			}
		}
		return nil
	})
	step, err := team.Announce(w.team, 0, step, nil)
	w.Check(err)
	return step
}

// removeNewest deletes a checkpoint, or gives it a name of the user's own.
func (w *world) removeNewest(s *store) {
	name := fmt.Sprint("before-change-", w.next())
	step := w.onNewest(s, pick(w, os.RemoveAll, func(dir string) error { return os.Rename(dir, filepath.Join(s.path, name)) }))
	if step != 0 {
		w.tell(s, "removed checkpoints", step)
		c := s.find(step)
		c.inMain, c.tier, s.floor = false, unknownTier, -1
	}
}

// damageNewest cuts the data files of a checkpoint short, but not their links in others.
func (w *world) damageNewest(s *store) {
	step := w.onNewest(s, func(dir string) (err error) {
		for _, path := range slices.Concat(testkit.Glob(dir, "*.dat"), testkit.Glob(dir, "*.h5")) {
			err = errors.Join(err, os.Remove(path), os.WriteFile(path, []byte("cut"), 0o600))
		}
		return err
	})
	if step != 0 {
		w.tell(s, "damaged checkpoints", step)
		c := s.find(step)
		c.inMain, c.damaged, s.floor = false, true, -1
	}
}

// linkNewest moves a checkpoint elsewhere, and leaves a link.
func (w *world) linkNewest(s *store) {
	to := w.newPath("archived")
	w.tell(s, "linked checkpoints", w.onNewest(s, func(dir string) error { return errors.Join(os.Rename(dir, to), os.Symlink(to, dir)) }))
}

func (w *world) removeSmallFile(s *store) {
	name := pick(w, directory.LockName, "ckpt.id")
	w.tell(s, "removed files", name)
	w.byHand(func() error { return os.RemoveAll(filepath.Join(s.path, name)) })
	if s.job != nil && name == directory.LockName {
		s.job.lockless = true
	}
}

// replaceUnderJob moves or deletes a store under its job, and runs another job at its
// path. The first must fail, and harm neither store.
func (w *world) replaceUnderJob(s *store) {
	successor, old := &store{path: s.path, floor: -1}, s.job
	deleted := false
	w.rename(s)
	if w.tell(successor, "replaced stores"); pick(w, false, true) {
		old.call(func(*outcome) error { return errors.Join(old.store.Wait(), old.store.Flush(), old.store.Wait()) }) // so that nothing writes there
		w.delete(s)
		deleted = true
	}
	w.start(successor)
	w.save(successor)
	step := w.next()
	if !deleted {
		s.begin(step, old.plan)
	}
	w.recallLoans(s)
	if o := old.save(step, false); o.Err == "" {
		w.must(errors.New("the old job has saved into the new store"))
	}
	old.close()
	s.job = nil
	w.stop(successor)
	if w.audit(successor); len(w.stores) < maxStores {
		w.stores = append(w.stores, successor)
	}
}
