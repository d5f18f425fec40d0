//go:build cgo

package export

import (
	"cmp"
	"sync"

	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/layout"
)

const (
	readWorkers = 4
	readRequest = 4 << 20
)

// An hdf5Writer scatters the chunks of a checkpoint over a file, in whatever order
// the index lists them. So it reads each once, and holds few at a time.
type hdf5Writer struct {
	file  vfs.File
	src   *fetch.Source
	sets  []h5.Dataset
	tiles map[[2]int]int64 // the offsets of sparse chunks, by array and number
	end   int64
}

func writeHDF5(f vfs.File, src *fetch.Source, progress func(int64)) (err error) {
	w := hdf5Writer{file: f, src: src, tiles: map[[2]int]int64{}, end: h5.DataStart}
	if w.sets, err = h5.Datasets(src.Manifest.Arrays); err != nil {
		return err
	}
	if err := w.place(); err != nil {
		return err
	}
	if err := w.copyChunks(progress); err != nil {
		return err
	}
	structure, err := h5.Describe(src.Manifest, w.sets, w.end)
	if err != nil {
		return err
	}
	return cmp.Or(vfs.WriteFull(f, structure.Head, 0), vfs.WriteFull(f, structure.Tail, w.end))
}

// place gives dense arrays their offsets and sparse ones their tiles, once the
// index has proved the shapes true.
func (w *hdf5Writer) place() error {
	censuses := make([]h5.Census, len(w.sets))
	for i, d := range w.sets {
		censuses[i] = make(h5.Census, 1+len(d.Shape))
	}
	faults, err := w.src.ReadWholeIndex(func(chunks []format.Chunk) error {
		for _, c := range chunks {
			censuses[c.Array].Add(c.Box)
		}
		return nil
	}, nil)
	if err := cmp.Or(err, cmp.Or(faults...)); err != nil {
		return err
	}
	for i := range w.sets {
		if d := &w.sets[i]; d.Sparse {
			d.Tile = censuses[i].Tile(d.Array)
		} else {
			d.Offset = w.allocate(d.Bytes() + d.Terminator())
		}
	}
	return nil
}

func (w *hdf5Writer) allocate(bytes int64) int64 {
	offset := vfs.RoundUp(w.end, 8)
	w.end = offset + bytes
	return offset
}

func (w *hdf5Writer) copyChunks(progress func(int64)) error {
	pipeline := fetch.NewPipeline(w.src, readWorkers, readRequest)
	return w.src.ReadIndex(0, 1, func(chunks []format.Chunk) (failure error) {
		tasks := make([]fetch.Task, len(chunks))
		for i, c := range chunks {
			tasks[i].Chunk = c
		}
		var writing sync.Mutex
		err := pipeline.Run(tasks, func(_ int, t *fetch.Task, chunk grid.View) {
			writing.Lock()
			defer writing.Unlock()
			if failure == nil {
				failure = w.put(t.Array, chunk)
			}
			if failure == nil && progress != nil {
				progress(int64(len(chunk.Data)))
			}
		})
		return cmp.Or(err, failure)
	}, nil)
}

func (w *hdf5Writer) put(array int, chunk grid.View) error {
	d := &w.sets[array]
	if d.Tile == nil {
		return w.scatter(d.Offset, layout.Whole(d.Shape), chunk, chunk.Box)
	}
	tiling := d.Tiling()
	for number, region := range tiling.Touching(chunk.Box) {
		offset, ok := w.tiles[[2]int{array, number}]
		if !ok {
			length := tiling.Cells() * chunk.Elem
			offset = w.allocate(int64(length)) // what is not written reads as zeros
			w.tiles[[2]int{array, number}] = offset
			d.Chunks = append(d.Chunks, h5.Chunk{Number: number, Offset: offset, Length: length})
		}
		if err := w.scatter(offset, tiling.Box(number), chunk, region); err != nil {
			return err
		}
	}
	return nil
}

// scatter writes a region of src into the block outer, which lies at offset.
func (w *hdf5Writer) scatter(offset int64, outer layout.Box, src grid.View, region layout.Box) error {
	cells := min(grid.RunLength(outer.Size, region), grid.RunLength(src.Box.Size, region))
	for run := range grid.Tiles(region, grid.Slab(region.Size, cells)) {
		data, _ := src.Contiguous(run)
		if err := vfs.WriteFull(w.file, data, offset+int64(grid.Ordinal(outer, run.Offset)*src.Elem)); err != nil {
			return err
		}
	}
	return nil
}
