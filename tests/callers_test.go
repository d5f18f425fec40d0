package tests

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// The tests in this file are of programs that call a store in ways that could mislead it.

var foreignErrorJob = mpitest.Define("another store's errors", func(r *mpitest.Rank, dir string) {
	s, u := testkit.Open(r, dir, ckpt.Options{Keep: 3}), testkit.SplitField("u", r.World, 99)
	r.Check(errors.Join(s.Save(1, u.At(1).Var()), s.Save(2, u.At(2).Var())))
	for _, kind := range []error{ckpt.ErrCorrupt, ckpt.ErrNoCheckpoint} {
		theirs := fmt.Errorf("the mesh: %w", kind)
		for _, fails := range []func(rank int) bool{func(int) bool { return true }, func(rank int) bool { return rank == 1 }} {
			offers, mine := 0, fails(r.World.Rank())
			_, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
				offers++
				if mine {
					return theirs
				}
				return c.Read(u.Var())
			})
			testkit.SameError(r, r.World, err, nil, theirs.Error())
			if offers != 1 || errors.Is(err, ckpt.ErrNoCheckpoint) || mine && !errors.Is(err, theirs) {
				r.Fatalf("after %d offers, %v has become %v", offers, theirs, err)
			}
		}
		step, err := s.RestoreFunc(func(c *ckpt.Checkpoint) error {
			if c.Step() == 2 {
				return errors.Join(ckpt.ErrSkip, theirs)
			}
			return c.Read(u.Var())
		})
		r.Check(err)
		if step != 1 {
			r.Fatalf("skipping led to step %d", step)
		}
	}
	if marks := testkit.Glob(dir, "*", "damaged.txt"); len(marks) > 0 {
		r.Fatalf("healthy checkpoints are marked: %v", marks)
	}
	r.Check(errors.Join(u.Restores(s, 2), s.Close()))
})

func TestErrorOfAnotherStoreIsTheCallers(t *testing.T) { foreignErrorJob.Run(t, twoNodes, t.TempDir()) }

func TestMarkOfDamagedStructureOutlastsARestore(t *testing.T) {
	dir, u := t.TempDir(), wholeField(999)
	s := openAlone(t, dir, ckpt.Options{Layout: ckpt.LayoutHDF5})
	saveSteps(t, s, u, 1)
	m, err := manifestOf(newest(dir))
	must(t, errors.Join(err, directory.MarkDamaged(vfs.OS{}, newest(dir), ckpt.ErrCorrupt)))
	for _, damaged := range []bool{true, false} {
		must(t, testkit.Flip(filepath.Join(newest(dir), m.Files[0].Name), m.Extras[0].Offset+1))
		must(t, u.Restores(s, 1))
		if _, err := os.Stat(filepath.Join(newest(dir), "damaged.txt")); damaged != (err == nil) {
			t.Fatalf("the structure's damage is %v, and the mark: %v", damaged, err)
		}
	}
}

var crossedCallsJob = mpitest.Define("crossed calls", func(r *mpitest.Rank, root string) {
	u := testkit.SplitField("u", r.World, 99)
	calls := map[string]func(*ckpt.Store) error{
		"Close":     (*ckpt.Store).Close,
		"Save":      func(s *ckpt.Store) error { return s.Save(2, u.At(2).Var()) },
		"SaveAsync": func(s *ckpt.Store) error { return s.SaveAsync(2, u.At(2).Var()) },
		"SaveFiles": func(s *ckpt.Store) error { return s.SaveFiles(2, func(*ckpt.Files) error { return nil }) },
		"Restore":   func(s *ckpt.Store) error { _, err := s.Restore(u.Var()); return err },
		"Import":    func(s *ckpt.Store) error { return s.Import(root, u.Var()) },
		"Tick":      func(s *ckpt.Store) error { _, err := s.Tick(2, u.Var()); return err },
		"Flush":     (*ckpt.Store).Flush,
	}
	for i, pair := range [][2]string{
		{"Close", "Save"}, {"Close", "SaveAsync"}, {"Close", "SaveFiles"}, {"Close", "Restore"}, {"Close", "Flush"}, {"Close", "Tick"},
		{"Save", "Close"}, {"Restore", "Save"}, {"Save", "SaveAsync"}, {"Import", "Save"}, {"Flush", "Save"},
	} {
		dir := filepath.Join(root, fmt.Sprint(i))
		s := testkit.Open(r, dir, tiered(new(testkit.Log), "none"))
		r.Check(s.SaveAsync(1, u.At(1).Var()))
		mine := pair[1]
		if r.World.Rank() == i%r.World.Size() {
			mine = pair[0]
		}
		if err := calls[mine](s); !errors.Is(err, ckpt.ErrMismatch) {
			r.Fatalf("%s beside %v gives %v", mine, pair, err)
		}
		// A rank that has called Close does not call it again.
		if mine != "Close" {
			r.Check(s.Close())
		}
		s = testkit.Open(r, dir, ckpt.Options{})
		r.Check(errors.Join(u.Restores(s, 1), s.Close()))
	}
})

func TestDifferentCallsOnDifferentRanksAreAMismatch(t *testing.T) {
	for _, plain := range []bool{false, true} {
		crossedCallsJob.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir(), PlainInit: plain}, t.TempDir())
	}
}
