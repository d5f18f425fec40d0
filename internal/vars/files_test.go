package vars_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

func (r rank) space(bases ...string) *scratch.Space {
	return scratch.NewSpace(scratch.Config{Team: r.World, FS: vfs.OS{}, Log: slog.New(slog.DiscardHandler), Local: bases, RanksOnNode: 1})
}

// fileOf returns the contents of an old rank's file. That of rank 1 is larger than
// what a restore holds at once.
func fileOf(oldRank int) []byte {
	data := make([]byte, []int{0, 17<<20 + 3, 5}[oldRank])
	_, _ = rand.NewChaCha8([32]byte{byte(oldRank)}).Read(data) // it never fails
	return data
}

func writeFile(f *scratch.Files, name string, data []byte) error {
	path, err := f.Path(name)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

func wantEmpty(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s still holds %v: %v", dir, left, err)
		}
	}
}

func TestFilesComeBackOnOtherRanks(t *testing.T) {
	base, c := t.TempDir(), new(checkpoint)
	on(t, 3, func(r rank) {
		files, remove, err := vars.WriteFiles(r.space(base), func(f *scratch.Files) error {
			return errors.Join(writeFile(f, "dir/data", fileOf(r.ID)), writeFile(f, fmt.Sprint("own", r.ID), []byte{1}))
		})
		r.Check(err)
		defer remove()
		r.Check(r.save(c, 1, false, files...))
	})
	wantEmpty(t, base)
	without := emptyCheckpoint(t)
	on(t, 2, func(r rank) {
		config := r.config(c)
		config.Scratch = r.space(base)
		defer config.Scratch.RemoveRestored()
		reader := vars.NewReader(config)
		if listed := reader.Vars(); len(listed) > 0 {
			r.Errorf("the files are listed as %v", listed)
		}
		_, err := r.open(without).Files(nil)
		r.mismatch(err, "the files of SaveFiles are not in the checkpoint")
		_, err = reader.Files([]int{3 * r.ID})
		r.mismatch(err, "no rank 3 among the 3")

		files, err := reader.Files(nil)
		r.Check(err)
		if lo, hi := team.Part(3, 2, r.ID); !slices.Equal(files.Ranks(), []int{0, 1, 2}[lo:hi]) {
			r.Fatalf("got the old ranks %v", files.Ranks())
		}
		for _, old := range files.Ranks() {
			path, err := files.From(old).Path("dir/data")
			r.Check(err)
			if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, fileOf(old)) {
				r.Errorf("the file of rank %d is wrong: %v", old, err)
			}
		}

		files, err = reader.Files([]int{2, 0, 2})
		r.Check(err)
		_, twice := files.Path("dir/data")
		_, absent := files.From(1).Path("own1")
		if !slices.Equal(files.Names(), []string{"dir/data", "own0", "own2"}) || !errors.Is(twice, errs.ErrMismatch) || !errors.Is(absent, fs.ErrNotExist) {
			r.Errorf("got %q, %v and %v", files.Names(), twice, absent)
		}
	})
	wantEmpty(t, base)
	on(t, 1, func(r rank) {
		config := r.config(c)
		config.Scratch = r.space(base)
		r.fails(vars.NewReader(config).Offer(func(reader *vars.Reader) error {
			_, err := reader.Files([]int{2})
			return cmp.Or(err, errs.ErrSkip)
		}), errs.ErrSkip)
	})
	wantEmpty(t, base)
}

func TestFailedWriteOfFilesLeavesNothing(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	on(t, 2, func(r rank) {
		try := func(write func(*scratch.Files) error) error {
			if r.ID == 0 {
				write = func(*scratch.Files) error { return nil }
			}
			_, remove, err := vars.WriteFiles(r.space(first, second), write)
			if err == nil {
				remove()
			}
			return err
		}
		r.fails(try(nil), nil, "rank 1: the function is nil")
		r.fails(try(func(f *scratch.Files) error { return writeFile(f, "../out", nil) }), nil, "leads outside")
		r.fails(try(func(*scratch.Files) error { return syscall.ENOSPC }), syscall.ENOSPC)
		r.fails(try(func(f *scratch.Files) error {
			_, err := f.Path("forgotten")
			return err
		}), nil, `"forgotten" was asked for, but not written`)
		r.Check(try(func(f *scratch.Files) error {
			if dir, _ := f.Path("."); !strings.HasPrefix(dir, second) {
				return syscall.ENOSPC
			}
			return nil
		}))
	})
	wantEmpty(t, first, second)
}
