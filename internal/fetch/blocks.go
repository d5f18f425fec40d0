package fetch

import (
	"cmp"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/wire"
	"github.com/ckpt-go/ckpt/layout"
)

// extentPiece is how much of the index, or of any other extent, is held at once.
const extentPiece = 1 << 20

// Blocks calls visit with the chunks in blocks lo up to hi of an index section,
// some thousands at a time. It goes on after a damaged block, and then returns
// that error.
func (s *Source) Blocks(section, lo, hi int, visit func([]format.Chunk) error) error {
	sec := &s.Manifest.Index[section]
	return s.withFile(sec.File, func(f vfs.File) error {
		table := make([]byte, sec.Length)
		if err := vfs.ReadFull(f, table, sec.Offset); err != nil {
			return s.classify(err)
		}
		blocks, err := format.DecodeTable(table, s.Manifest, sec)
		if err != nil {
			return errs.Corrupt("%s: %w", f.Name(), err)
		}
		var damage error
		for _, block := range blocks[lo:hi] {
			if err := s.readBlock(f, block, sec, visit); errors.Is(err, errs.ErrCorrupt) {
				damage = cmp.Or(damage, err)
			} else if err != nil {
				return err
			}
		}
		return damage
	})
}

func (s *Source) readBlock(f vfs.File, e format.Extent, sec *format.Section, visit func([]format.Chunk) error) error {
	buffer, err := s.checkExtent(f, e, "the index")
	for done := int64(0); done < e.Length && err == nil; {
		piece := buffer[:min(e.Length-done, extentPiece)]
		if e.Length > extentPiece { // or else the buffer holds it already
			if err := vfs.ReadFull(f, piece, e.Offset+done); err != nil {
				return s.classify(err)
			}
		}
		if done+int64(len(piece)) < e.Length {
			piece = wholeEntries(piece, s.Manifest.Arrays)
		}
		chunks, damage := format.DecodeBlock(nil, piece, s.Manifest, sec)
		if damage != nil {
			return errs.Corrupt("%s: %w", f.Name(), damage)
		}
		done, err = done+int64(len(piece)), visit(chunks)
	}
	return err
}

// wholeEntries cuts off the entry that is torn by the end of a piece. A piece
// that starts with a bad one stays, for the decoder to refuse.
func wholeEntries(piece []byte, arrays []layout.Array) []byte {
	for r := wire.NewReader(piece); ; {
		whole := len(piece) - r.Len()
		if _, err := format.ReadChunk(r, arrays); err != nil {
			return piece[:cmp.Or(whole, len(piece))]
		}
	}
}

// CheckExtra checks one of the manifest's extras against its checksum.
func (s *Source) CheckExtra(e format.Extent) error {
	return s.withFile(e.File, func(f vfs.File) error {
		_, err := s.checkExtent(f, e, "the file's structure")
		return err
	})
}

// checkExtent returns the buffer through which it has read.
func (s *Source) checkExtent(f vfs.File, e format.Extent, what string) ([]byte, error) {
	var hash xxh3.Hasher
	buffer := make([]byte, min(e.Length, extentPiece))
	for done := int64(0); done < e.Length; done += extentPiece {
		piece := buffer[:min(e.Length-done, extentPiece)]
		if err := vfs.ReadFull(f, piece, e.Offset+done); err != nil {
			return nil, s.classify(err)
		}
		_, _ = hash.Write(piece) // it never fails
	}
	if hash.Sum128().Bytes() != e.Sum {
		return nil, errs.Corrupt("%s: checksum mismatch in %s at offset %d", f.Name(), what, e.Offset)
	}
	return buffer, nil
}

// withFile checks a file's size first, so that the size bounds what is allocated.
func (s *Source) withFile(file int, read func(vfs.File) error) error {
	if err := s.CheckFile(file); err != nil {
		return err
	}
	f, err := s.FS.Open(s.Path(file), vfs.Read)
	if err != nil {
		return s.classify(err)
	}
	return errors.Join(read(f), f.Close())
}
