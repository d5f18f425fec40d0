package window

import (
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/index"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// extentPiece is how much of the index, or of any other extent, is held at once.
const extentPiece = 1 << 20

// ReadSection calls visit with the chunks of an index section. Unlike
// [fetch.Source.Blocks] it takes a large block in pieces, and it goes on after a
// damaged block before it returns that error.
func ReadSection(src *fetch.Source, s *layout.Section, visit func([]index.Chunk) error) error {
	return withFile(src, s.File, func(f vfs.File) error {
		table := make([]byte, s.Length)
		if err := vfs.ReadFull(f, table, s.Offset); err != nil {
			return err
		}
		blocks, err := index.DecodeTable(table, src.Manifest, s)
		if err != nil {
			return errs.Corrupt("%s: %w", f.Name(), err)
		}
		var damage error
		for _, block := range blocks {
			if err = checkExtent(f, block, "the index"); err == nil {
				err = readBlock(f, block, src.Manifest, s, visit)
			}
			if errors.Is(err, errs.ErrCorrupt) {
				damage = err
			} else if err != nil {
				return err
			}
		}
		return damage
	})
}

func readBlock(f vfs.File, e layout.Extent, m *layout.Manifest, s *layout.Section, visit func([]index.Chunk) error) (err error) {
	buffer := make([]byte, min(e.Length, extentPiece))
	var chunks []index.Chunk
	for done := int64(0); done < e.Length; {
		piece := buffer[:min(e.Length-done, extentPiece)]
		if err := vfs.ReadFull(f, piece, e.Offset+done); err != nil {
			return err
		}
		if done+int64(len(piece)) < e.Length {
			piece = wholeEntries(piece, m.Arrays)
		}
		if chunks, err = index.DecodeBlock(chunks[:0], piece, m, s); err != nil {
			return errs.Corrupt("%s: %w", f.Name(), err)
		}
		if err := visit(chunks); err != nil {
			return err
		}
		done += int64(len(piece))
	}
	return nil
}

// wholeEntries cuts off the entry that is torn by the end of a piece. A piece
// that starts with a bad one stays, for the decoder to refuse.
func wholeEntries(piece []byte, arrays []layout.Array) []byte {
	var entry []byte
	for r, n := wire.NewReader(piece), 0; ; n += len(entry) {
		c, err := index.ReadChunk(r, arrays)
		if err != nil && n == 0 {
			return piece
		} else if err != nil {
			return piece[:n]
		}
		entry = index.AppendChunk(entry[:0], &c)
	}
}

// CheckExtra checks one of a manifest's extra ranges against its checksum.
func CheckExtra(src *fetch.Source, e layout.Extent) error {
	return withFile(src, e.File, func(f vfs.File) error { return checkExtent(f, e, "the file's structure") })
}

func checkExtent(f vfs.File, e layout.Extent, what string) error {
	hash, buffer := xxh3.New(), make([]byte, min(e.Length, extentPiece))
	for done := int64(0); done < e.Length; done += extentPiece {
		piece := buffer[:min(e.Length-done, extentPiece)]
		if err := vfs.ReadFull(f, piece, e.Offset+done); err != nil {
			return err
		}
		_, _ = hash.Write(piece) // never fails
	}
	if hash.Sum128().Bytes() != e.Sum {
		return errs.Corrupt("%s: checksum mismatch in %s at offset %d", f.Name(), what, e.Offset)
	}
	return nil
}

// withFile checks a file's size first, so that the size bounds what is allocated.
func withFile(src *fetch.Source, file int, read func(vfs.File) error) error {
	if err := src.CheckFile(file); err != nil {
		return err
	}
	f, err := src.FS.Open(src.Path(file), vfs.Read)
	if err != nil {
		return err
	}
	return errors.Join(read(f), f.Close())
}
