package drill

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/inspect"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/tier/directory"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// Each run takes place in the directory liveName, and gets its own name afterwards. So all runs see
// one path, which a program may well save among its parameters.
const (
	liveName  = "running"
	storeName = "store"
)

// A run is the state of a [Run].
type run struct {
	*Run
	dir, final string // where it is now, and where it will be
	// within is the path of the program's store in dir, once that is known. It may lie below DirMark.
	within string
	// resume is the step that the next launch is to restore, or nil before the first.
	resume *int
	moved  int // the latest value of RanksMark that was not the reference's, or 0
}

// inRun calls body with a new run, whose files stay if it returns an error or is the reference.
func (d *drill) inRun(name string, body func(*run) error) error {
	unique := name
	for n := 2; slices.ContainsFunc(d.report.Runs, func(r Run) bool { return r.Name == unique }); n++ {
		unique = fmt.Sprint(name, "-", n)
	}
	r := &run{Run: &Run{Name: unique, Launches: []Launch{}}, dir: filepath.Join(d.root, liveName), final: filepath.Join(d.root, unique)}
	if err := os.MkdirAll(filepath.Join(r.dir, storeName), 0o777); err != nil {
		return err
	}
	err := body(r)
	d.report.Runs = append(d.report.Runs, *r.Run)
	if err == nil && !d.Keep && (d.ref == nil || d.ref.run != r) {
		return os.RemoveAll(r.dir)
	}
	live := r.dir
	r.dir = r.final
	if failure := os.Rename(live, r.dir); failure != nil {
		return failure
	}
	return err
}

// kept returns where a file of the run will be in the end.
func (r *run) kept(path string) string { return r.final + strings.TrimPrefix(path, r.dir) }

func (r *run) store() directory.Store {
	return directory.Store{FS: vfs.Default, Dir: filepath.Join(r.dir, r.within)}
}

// findStores returns the paths in r.dir of the stores that a launch has opened.
func (r *run) findStores() (stores []string) {
	_ = fs.WalkDir(os.DirFS(r.dir), ".", func(path string, entry fs.DirEntry, _ error) error { // The program may remove files meanwhile.
		if _, own := directory.ParseName(filepath.Base(path)); own && entry != nil && entry.IsDir() {
			return fs.SkipDir
		}
		if filepath.Base(path) == directory.LaunchName {
			stores = append(stores, filepath.Dir(path))
		}
		return nil
	})
	return stores
}

// records returns the records of the run's launches, oldest first.
func (r *run) records() ([]format.Launch, error) {
	if r.within == "" {
		stores := r.findStores()
		if len(stores) == 0 {
			return nil, nil
		}
		r.within = stores[0]
	}
	return r.store().Launches()
}

// A checkpoint is what the drill remembers of one.
type checkpoint struct {
	sequence, step int
	stored         int64
}

func (r *run) checkpoint(c checkpoint) inspect.Checkpoint {
	return inspect.Checkpoint{Entry: directory.Entry{Sequence: c.sequence}, FS: vfs.Default, Dir: r.store().Path(c.sequence)}
}

// pruned reports whether the program has removed a checkpoint.
func (r *run) pruned(c checkpoint) bool {
	_, err := os.Stat(r.store().Path(c.sequence))
	return errors.Is(err, fs.ErrNotExist)
}
