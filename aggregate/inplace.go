package aggregate

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/vfs"
)

// A file in memory is written by the processor, and not by a device. Going through the leader
// would then cost a second copy, and leave all the work to one rank's cores. So in a foreground
// save, each member writes its own chunks straight from the program's memory to its part of
// the leader's extent.

// writesInPlace reports whether the members write their own chunks. They can if their sizes are
// known beforehand, and all see the leader's file. The answer is the same on all members.
func (a *stager) writesInPlace() bool {
	return a.seesFile && !a.Background && a.Uncompressed() && a.history == nil && a.groupBytes > segmentSize
}

// directoryID identifies the directory that the caller finds under the attempt's path, or is zero
// if there is none. The ranks of a node may each have a $TMPDIR or a /dev/shm of their own.
func (a *stager) directoryID() int64 {
	info, err := a.FS.Stat(a.Dir)
	if err != nil {
		return 0
	}
	return int64(xxh3.HashString(vfs.Identity(info)))
}

// An inPlace is the members' writing of one attempt. It implements stage.Segments, by which it
// learns where the leader's output wants the data.
type inPlace struct {
	*transfer
	done bool
}

// writeInPlace returns a transfer whose data is written. It is collective.
func (a *stager) writeInPlace(out stage.Output) stage.Transfer {
	w := &inPlace{transfer: a.newTransfer(out)}
	var err error
	if out != nil {
		err = out.Drain(w)
	}
	if !w.done { // This is a member, or a leader that has no file to offer.
		_, err = w.write(nil, 0, err)
	}
	a.group.release()
	w.err, w.took = err, time.Since(w.began)
	close(w.written)
	return w.transfer
}

func (*inPlace) Next() *stage.Segment { return nil }

func (w *inPlace) WriteAll(f vfs.File, extent format.Extent) (end int64, _ error) {
	w.done = true
	return w.write(f, extent.Offset, nil)
}

// write puts the caller's chunks into the leader's file, and returns where those of all members
// end. Only the leader's arguments count. It is collective over the members.
func (w *inPlace) write(f vfs.File, start int64, err error) (end int64, _ error) {
	type place struct {
		Name  string
		Start int64
	}
	a, at := w.a, place{Start: start}
	if f != nil {
		at.Name = filepath.Base(f.Name())
	}
	if err != nil {
		err = team.Blame(a.group.all.Rank(), err)
	}
	if at, err = team.Announce(a.group.members, 0, at, err); err != nil {
		return 0, err
	}
	sizes := make([]int64, a.group.members.Size())
	sizes[a.group.members.Rank()] = vfs.RoundUp(a.Bytes(), vfs.PageSize)
	if err := a.group.members.Allreduce(sizes, team.Sum); err != nil {
		return 0, err
	}
	end = at.Start
	for member, size := range sizes {
		if member == a.group.members.Rank() {
			start = end
		}
		end += size
	}
	if f, err = a.FS.Open(filepath.Join(a.Dir, at.Name), vfs.Write|vfs.Direct); err != nil {
		return 0, err
	}
	// The ring is large enough for the copies of chunks, and has no other use here.
	return end, cmp.Or(w.writeChunks(f, start, a.group.ring.Data()[:a.ring]), f.Close())
}

// writeChunks writes the caller's chunks end to end from offset on, with zeros up to the next page.
func (w *inPlace) writeChunks(f vfs.File, offset int64, buffer []byte) error {
	a := w.a
	batch := buffer[:0] // the copied bytes that belong at offset
	write := func(data []byte) error {
		offset += int64(len(data))
		return vfs.WriteFull(f, data, offset-int64(len(data)))
	}
	for i := range a.Sources {
		src := &a.Sources[i]
		for box := range a.chunksOf(src, a.Tiling) {
			data, copied, err := a.bytesOf(src, box, func(n int) []byte { return batch[len(batch):][:n] })
			if err != nil {
				return err
			}
			c := rawChunk(src.Array, box, data)
			c.File, c.Offset = a.Manifest.Sequence, offset+int64(len(batch))
			w.chunks = append(w.chunks, c)
			switch {
			case copied:
				batch, data = batch[:len(batch)+len(data)], nil
			case len(data) <= smallSegment:
				batch, data = append(batch, data...), nil
			}
			if data == nil && len(batch) < a.ChunkSize()/2 {
				continue
			}
			if err := cmp.Or(write(batch), write(data)); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	end := offset + int64(len(batch))
	pad := int(vfs.RoundUp(end, vfs.PageSize) - end)
	if pad > 0 {
		w.chunks[len(w.chunks)-1].Pad = pad
	}
	return write(append(batch, make([]byte, pad)...))
}
