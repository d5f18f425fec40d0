package onefile

import (
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A File is one leader's own descriptor of a file that all leaders write. As a
// stage.Output it writes without MPI, and so can in the background.
type File struct {
	a    *stage.Attempt
	name string
	file vfs.File
	// Extent is the range of the file in which Drain packs segments that have no offset.
	Extent format.Extent
	// End is where this leader knows the data to end. The index follows the
	// highest end of all leaders.
	End int64
	// Finish, if not nil, may write more once the size of the file is known.
	Finish func(size int64) error
}

// Open opens a file that exists in the attempt's directory. It is collective
// over the leaders, and fails on all or none.
func Open(a *stage.Attempt, name string) (*File, error) {
	file, err := a.FS.Open(filepath.Join(a.Dir, name), vfs.Write|vfs.Direct)
	if agreed := Agree(a, err); agreed != nil {
		if err == nil {
			_ = file.Close()
		}
		return nil, agreed
	}
	return &File{a: a, name: name, file: file}, nil
}

// Descriptor returns the open file. It is local.
func (f *File) Descriptor() vfs.File { return f.file }

// Drain implements stage.Output.
func (f *File) Drain(segments stage.Segments) error {
	end, err := segments.WriteAll(f.file, f.Extent)
	f.End = max(f.End, end)
	if err != nil || !f.a.Background {
		return err
	}
	return f.file.Sync() // leaves little for Seal, which the program may wait for
}

// Seal implements stage.Output. Every leader syncs its own descriptor, since
// MPI's sync does not reach every node's cache on every file system.
func (f *File) Seal(section []byte) (stage.Sealed, error) {
	sealed, err := f.placeIndex(int64(len(section)))
	if err == nil {
		err = f.resize(sealed.Size)
	}
	if err == nil {
		err = vfs.WriteFull(f.file, section, sealed.Index)
	}
	if err == nil && f.Finish != nil {
		err = f.Finish(sealed.Size)
	}
	return sealed, vfs.Seal(f.file, err)
}

// placeIndex starts each leader's section of the index on a page of its own. It is
// collective over the leaders.
func (f *File) placeIndex(length int64) (stage.Sealed, error) {
	leaders, page := f.a.Group.Leaders(), f.a.SharedPage()
	before, err := leaders.Exscan([]int64{vfs.RoundUp(length, page)})
	if err != nil {
		return stage.Sealed{}, err
	}
	most := []int64{vfs.RoundUp(f.End, page), before[0] + length}
	err = leaders.Allreduce(most, team.Max)
	return stage.Sealed{Name: f.name, Size: most[0] + most[1], Index: most[0] + before[0], Shared: true}, err
}

// resize gives the file its final size before any leader's last write. A network
// file system caches the size that a node saw then, and a restore there would
// take a stale one for damage. It falls to the leader that writes the last page,
// since NFS widens a write up to the size that the node knows. It is collective
// over the leaders.
func (f *File) resize(size int64) (err error) {
	if leaders := f.a.Group.Leaders(); leaders.Rank() == leaders.Size()-1 {
		err = f.file.Truncate(size)
	}
	return Agree(f.a, err)
}

// Abort implements stage.Output.
func (f *File) Abort() { _ = f.file.Close() }
