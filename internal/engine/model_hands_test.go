package engine_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ckpt-go/ckpt/internal/tier/directory"
)

// This file has what people and purges do to directories.

const maxStores = 3

// resolve returns the directory that a store's path leads to, which it makes first if need be.
func (w *world) resolve(s *store) string {
	w.Must(w.shell.MkdirAll(s.path))
	dir, err := w.shell.EvalSymlinks(s.path)
	w.Must(err)
	return dir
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
	w.Must(w.shell.CopyTree(w.resolve(s), twin.path))
	w.stores = append(w.stores, &twin)
}

// copyUnderJob copies a store between two saves of its job.
func (w *world) copyUnderJob(s *store) {
	w.flush(s)
	w.Must(s.job.sim.Wait())
	w.copy(s)
}

func (w *world) rename(s *store) {
	to := w.newPath("store")
	w.tell(s, "renames", "to", filepath.Base(to))
	w.resolve(s)
	w.Must(w.shell.Rename(s.path, to))
	s.path = to
}

func (w *world) link(s *store) {
	link := w.newPath("store")
	w.tell(s, "links", "from", filepath.Base(link))
	w.Must(w.shell.Symlink(w.resolve(s), link))
	s.path = link
}

func (w *world) delete(s *store) {
	w.tell(s, "deletions")
	w.Must(errors.Join(w.shell.RemoveAll(w.resolve(s)), w.shell.RemoveAll(s.path)))
	*s = store{path: s.path, floor: -1}
}

// purge removes all checkpoints, or only their files, and leaves the rest.
func (w *world) purge(s *store) {
	patterns := pick(w, []string{"ckpt-*"}, []string{"ckpt-*/*", "ckpt-*.local"})
	w.tell(s, "purges", patterns)
	for _, pattern := range patterns {
		for _, path := range w.shell.Glob(w.resolve(s), pattern) {
			w.Must(w.shell.RemoveAll(path))
		}
	}
	for i := range s.checkpoints {
		s.checkpoints[i].inMain, s.checkpoints[i].tier = false, unknownTier
	}
	s.floor = -1
}

// onNewest changes the newest whole checkpoint of the main directory, and returns its step, or 0.
func (w *world) onNewest(s *store, change func(dir string) error) (step int) {
	for _, dir := range slices.Backward(w.shell.Glob(s.path, "ckpt-????????")) {
		if m, _, err := directory.ReadManifest(w.shell, dir); err == nil {
			w.Must(change(dir))
			return m.Step
		}
	}
	return 0
}

// removeNewest deletes a checkpoint, or gives it a name of the user's own.
func (w *world) removeNewest(s *store) {
	name := fmt.Sprint("before-change-", w.next())
	step := w.onNewest(s, pick(w, w.shell.RemoveAll, func(dir string) error { return w.shell.Rename(dir, filepath.Join(s.path, name)) }))
	if step != 0 {
		w.tell(s, "removed checkpoints", step)
		c := s.find(step)
		c.inMain, c.tier, s.floor = false, unknownTier, -1
	}
}

// damageNewest cuts the data files of a checkpoint short, but not their links in others.
func (w *world) damageNewest(s *store) {
	step := w.onNewest(s, func(dir string) (err error) {
		for _, path := range w.shell.Glob(dir, "*.dat") {
			err = errors.Join(err, w.shell.Remove(path), w.shell.WriteFile(path, []byte("cut")))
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
	w.tell(s, "linked checkpoints", w.onNewest(s, func(dir string) error { return errors.Join(w.shell.Rename(dir, to), w.shell.Symlink(to, dir)) }))
}

func (w *world) removeSmallFile(s *store) {
	name := pick(w, directory.LockName, "ckpt.id")
	w.tell(s, "removed files", name)
	w.Must(w.shell.RemoveAll(filepath.Join(s.path, name)))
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
	w.tell(successor, "replaced stores")
	if pick(w, false, true) {
		_ = errors.Join(old.sim.Wait(), old.sim.Flush(), old.sim.Wait()) // so that nothing writes there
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
	if o := old.save(step, waiting); o.err == nil {
		w.Must(errors.New("the old job has saved into the new store"))
	}
	old.close()
	s.job = nil
	w.stop(successor)
	w.audit(successor)
	if len(w.stores) < maxStores {
		w.stores = append(w.stores, successor)
	}
}
