// Package aggregate moves a checkpoint's data from the ranks of a node to one leader,
// which writes it. Ranks copy, checksum and compress their own chunks into rings of
// shared memory. The leader only writes, while they still copy.
//
// Every layout moves its data this way. The simplest is [NodeFiles], in which each leader
// writes one file. Programs choose it with ckpt.LayoutNode, and need not import this package.
package aggregate

import (
	"path/filepath"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// NodeFiles is the layout in which each leader writes a file of its own.
type NodeFiles struct{}

// Begin starts to write a checkpoint. It is collective, and only the library can call it.
func (NodeFiles) Begin(a *stage.Attempt, s stage.Stager) (stage.Transfer, error) {
	bound, err := s.Reserve(a.Bytes())
	if err != nil {
		return nil, err
	}
	var out stage.Output
	if a.Group.Leads() {
		out = &nodeFile{a: a, name: format.NodeFile(a.Group.Leaders().Rank(), a.Manifest.Sequence), bound: bound}
	}
	return s.Pack(out), nil
}

// A nodeFile is a leader's own file. It implements stage.Output.
type nodeFile struct {
	a     *stage.Attempt
	name  string
	file  vfs.File
	bound int64 // the most data that the group can write
	end   int64 // where the data ends, once it is written
}

// allocates reports whether the file's space is allocated before the writes. Without
// that, ext4 and XFS let only one direct write at a time extend the file.
func (n *nodeFile) allocates() bool { return n.bound > segmentSize }

func (n *nodeFile) Drain(segments stage.Segments) (err error) {
	n.file, err = n.a.FS.Open(filepath.Join(n.a.Dir, n.name), vfs.Create|vfs.Direct)
	if err != nil {
		return err
	}
	if n.allocates() {
		// The data may need far less than its bound, so only a write can tell a full disk.
		_ = n.a.Allocate(n.file, 0, n.bound)
	}
	n.end, err = segments.WriteAll(n.file, format.Extent{Length: n.bound})
	switch {
	case err != nil:
		return err
	case n.a.Background:
		return n.file.Sync() // leaves little for Seal, which the program may wait for
	}
	n.file.StartSync(0, n.end) // The disk works while the ranks gather the index.
	return nil
}

func (n *nodeFile) Seal(section []byte) (stage.Sealed, error) {
	sealed := stage.Sealed{Name: n.name, Size: n.end + int64(len(section)), Index: n.end}
	err := vfs.WriteFull(n.file, section, n.end)
	if err == nil && n.allocates() {
		err = n.file.Truncate(sealed.Size)
	}
	return sealed, vfs.Seal(n.file, err)
}

func (n *nodeFile) Abort() {
	if n.file != nil {
		_ = n.file.Close() // the attempt has failed already
	}
}
