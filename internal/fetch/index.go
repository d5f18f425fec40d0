package fetch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

// extentPiece is how much of the index, or of any other extent, is in memory at once.
const extentPiece = 1 << 20

// ReadIndex calls visit with the chunks in one rank's part of the index, some thousands at
// a time. With one rank, that is the whole index. If skip is nil, an error ends the reading.
// Otherwise skip gets each error and the file that was being read, and the reading goes on.
func (s *Source) ReadIndex(rank, ranks int, visit func([]format.Chunk) error, skip func(file int, err error)) error {
	before, total := 0, 0
	for _, section := range s.Manifest.Index {
		total += section.Ranks
	}
	for i, section := range s.Manifest.Index {
		lo, hi := BlockRange(before, section.Ranks, total, rank, ranks)
		before += section.Ranks
		if able := s.Holders.of(section.File); able != nil {
			lo, hi = 0, 0
			if at := slices.Index(able, rank); at >= 0 {
				lo, hi = team.Part(section.Ranks, len(able), at)
			}
		}
		if err := s.ReadBlocks(i, lo, hi, visit); err != nil {
			if skip == nil {
				return err
			}
			skip(section.File, err)
		}
	}
	return nil
}

// IndexPart returns all the chunks in one rank's part of the index.
func (s *Source) IndexPart(rank, ranks int) (chunks []format.Chunk, err error) {
	err = s.ReadIndex(rank, ranks, func(some []format.Chunk) error {
		chunks = append(chunks, some...)
		return nil
	}, nil)
	return chunks, err
}

// CheckCells returns ErrCorrupt unless the index can list so many cells in a box of an
// array. Callers allocate by an array's shape, so they first check its whole box.
func (s *Source) CheckCells(array int, box layout.Box, cells int) error {
	a := &s.Manifest.Arrays[array]
	if cells == box.Len() || a.Sparse && cells < box.Len() {
		return nil
	}
	return errs.Corrupt("%s: variable %q: the index lists %d cells for the %d in %v", s.Dir, a.Name, cells, box.Len(), box)
}

// BlockRange returns which blocks of a section a rank reads, given the number of
// blocks before the section and in all sections. Each rank gets consecutive blocks, so
// that it opens few files.
func BlockRange(before, blocks, total, rank, ranks int) (lo, hi int) {
	lo, hi = rank*total/ranks, (rank+1)*total/ranks
	return min(max(lo-before, 0), blocks), min(max(hi-before, 0), blocks)
}

// ReadBlocks calls visit with the chunks in blocks lo up to hi of an index section. It goes
// on after a damaged block, and then returns that block's error.
func (s *Source) ReadBlocks(section, lo, hi int, visit func([]format.Chunk) error) error {
	if lo == hi {
		return nil
	}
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

// readBlock checks a whole block before it decodes any of it.
func (s *Source) readBlock(f vfs.File, e format.Extent, sec *format.Section, visit func([]format.Chunk) error) error {
	buffer, err := s.checkExtent(f, e, "the index")
	for done := int64(0); done < e.Length && err == nil; {
		piece := buffer[:min(e.Length-done, extentPiece)]
		if e.Length > extentPiece { // A shorter block is still in the buffer.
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

// wholeEntries cuts off the incomplete entry at the end of a piece. If the first
// entry is bad, it returns the whole piece, which the decoder then refuses.
func wholeEntries(piece []byte, arrays []layout.Array) []byte {
	for r := format.NewReader(piece); ; {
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

// checkExtent checks an extent against its checksum, and returns the buffer that it used.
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

// withFile calls read with an open file. It checks the file's size first, so that a
// false manifest cannot make read allocate more than the file holds.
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

// ReadWholeIndex is [Source.ReadIndex] for one process. It also returns an error for
// each array, which is nil if the chunks bear out the array's shape. Callers must not loop
// or allocate by a shape before that.
func (s *Source) ReadWholeIndex(visit func([]format.Chunk) error, skip func(file int, err error)) (faults []error, _ error) {
	arrays := s.Manifest.Arrays
	cells, measures := make([]int, len(arrays)), make([]grid.Measure, len(arrays))
	err := s.ReadIndex(0, 1, func(chunks []format.Chunk) error {
		for _, c := range chunks {
			cells[c.Array] += c.Box.Len()
			measures[c.Array].Add(c.Box)
		}
		return visit(chunks)
	}, skip)
	faults = make([]error, len(arrays))
	for i, a := range arrays {
		faults[i] = s.CheckCells(i, layout.Whole(a.Shape), cells[i])
		if faults[i] == nil && !a.Sparse && !measures[i].Tiles(a.Shape) {
			faults[i] = errs.Corrupt("%s: variable %q: the index does not list each cell once", s.Dir, a.Name)
		}
	}
	return faults, err
}
