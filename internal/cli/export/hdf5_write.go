//go:build cgo

package export

import (
	"cmp"
	"sync"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/plan"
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

func (w *hdf5Writer) eachBlock(visit func([]format.Chunk) error) error {
	for i, section := range w.src.Manifest.Index {
		if err := w.src.Blocks(i, 0, section.Ranks, visit); err != nil {
			return err
		}
	}
	return nil
}

// place gives dense arrays their offsets and sparse ones their tiles, once the
// index has proved the shapes true.
func (w *hdf5Writer) place() error {
	measures := make([]grid.Measure, len(w.sets))
	censuses := make([]h5.Census, len(w.sets))
	for i, d := range w.sets {
		censuses[i] = make(h5.Census, 1+len(d.Shape))
	}
	err := w.eachBlock(func(chunks []format.Chunk) error {
		for _, c := range chunks {
			measures[c.Array].Add(c.Box)
			censuses[c.Array].Add(c.Box)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range w.sets {
		switch d := &w.sets[i]; {
		case d.Sparse:
			d.Tile = censuses[i].Tile(d.Array)
		case !measures[i].Tiles(d.Shape):
			return errs.Corrupt("%s: variable %q: the index does not list each cell once", w.src.Dir, d.Name)
		default:
			d.Offset = w.allocate(d.Bytes())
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
	return w.eachBlock(func(chunks []format.Chunk) (failure error) {
		tasks := make([]plan.Task, len(chunks))
		for i, c := range chunks {
			tasks[i].Chunk = c
		}
		var writing sync.Mutex
		err := pipeline.Run(tasks, func(_ int, t *plan.Task, raw []byte) {
			writing.Lock()
			defer writing.Unlock()
			if failure == nil {
				failure = w.put(t.Array, grid.View{Data: raw, Box: t.Box, Elem: w.sets[t.Array].Type.Size})
			}
			if failure == nil && progress != nil {
				progress(int64(len(raw)))
			}
		})
		return cmp.Or(err, failure)
	})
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
