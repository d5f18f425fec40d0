package ckpt

import (
	"cmp"

	"github.com/ckpt-go/ckpt/internal/scratch"
	ivars "github.com/ckpt-go/ckpt/internal/vars"
)

// Files are files that the program writes or reads by itself, in a private
// directory on the caller's node. Its methods are local, and safe for concurrent use.
type Files struct{ f *scratch.Files }

// set makes the zero Files an empty set.
func (f *Files) set() *scratch.Files { return cmp.Or(f.f, new(scratch.Files)) }

// Path returns the path of a file or directory. The name is relative, may have
// subdirectories, and must not lead outside; "." is the whole directory.
//
// In [Store.SaveFiles] it creates the parents, and the program must then create
// the path. After [Checkpoint.Files], a name that was not saved is
// [fs.ErrNotExist], and one that several old ranks saved needs [Files.From].
func (f *Files) Path(name string) (string, error) { return f.set().Path(name) }

// Names returns the names of the restored files, sorted, without directories.
func (f *Files) Names() (names []string) { return f.set().Names() }

// Ranks returns the old ranks whose files were restored, in order.
func (f *Files) Ranks() []int { return f.set().Ranks() }

// From returns the files of one of [Files.Ranks]. Any other rank has none.
func (f *Files) From(oldRank int) *Files { return &Files{f.set().From(oldRank)} }

// SaveFiles is [Store.Save] for code that writes its own files. It calls write on
// every rank, saves all that is then in the directory of the Files along with vars,
// and removes that directory. An error on any rank cancels the checkpoint on all.
// If that error is a lack of room, all ranks are first given an empty directory in
// the next place that may have room, and write is called again. It is collective.
func (s *Store) SaveFiles(step int, write func(*Files) error, vars ...Var) error {
	var writeFiles func(*scratch.Files) error
	if write != nil {
		writeFiles = func(f *scratch.Files) error { return write(&Files{f}) }
	}
	return s.engine().SaveFiles(step, writeFiles, func() []ivars.Var { return unwrap(vars) })
}
