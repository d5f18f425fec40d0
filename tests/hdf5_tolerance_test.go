package tests

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt"
	"github.com/ckpt-go/ckpt/internal/cli/export"
	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
	"github.com/ckpt-go/ckpt/internal/testing/testkit"
	"github.com/ckpt-go/ckpt/layout"
)

var h5RoundedStores = map[string]ckpt.Options{
	"plain":        {Compress: ckpt.CompressAuto},
	"zstd":         {Compress: ckpt.CompressZstd},
	"flushed":      {Compress: ckpt.CompressAuto, LocalDir: ownDisk},
	"flushed-zstd": {Compress: ckpt.CompressZstd, LocalDir: ownDisk},
}

// Beside each store, saveRounded leaves the bytes of u that a restore gives.
var saveRounded = mpitest.Define("hdf5-tolerance", func(r *mpitest.Rank, root string) {
	shape, rank, ranks := []int{30, 40, 50}, r.World.Rank(), r.World.Size()
	cell := func(i int) float64 { return math.Sin(float64(i) / 100) }
	for _, name := range slices.Sorted(maps.Keys(h5RoundedStores)) {
		opts, dir := h5RoundedStores[name], filepath.Join(root, name)
		opts.Layout = ckpt.LayoutHDF5
		s := testkit.Open(r, dir, opts)
		r.Check(s.Save(1, h5Array("u", rank, ranks, cell, shape...).Tolerance(1e-3), h5Array("exact", rank, ranks, cell, 10)))
		u := make([]float64, layout.Whole(shape).Len())
		_, err := s.Restore(ckpt.Array("u", u, shape, layout.Whole(shape)))
		r.Check(errors.Join(err, s.Close()))
		largest := 0.0
		for i, x := range u {
			largest = max(largest, math.Abs(x-cell(i)))
		}
		if !(largest > 5e-4 && largest <= 1e-3) {
			r.Errorf("%s: the largest error is %v", name, largest)
		}
		if rank == 0 {
			data, err := binary.Append(nil, binary.LittleEndian, u)
			r.Check(errors.Join(err, os.WriteFile(dir+".f64", data, 0o666)))
		}
	}
})

func TestOtherToolsReadRoundedHDF5(t *testing.T) {
	root := t.TempDir()
	saveRounded.Run(t, mpitest.Cluster{Nodes: []int{2, 1}, Disks: t.TempDir()}, root)
	var args []string
	for name, opts := range h5RoundedStores {
		dir := filepath.Join(root, name)
		src := h5Source(t, dir)
		if err := export.HDF5(dir+".h5", src, nil); err != nil {
			t.Fatal(err)
		}
		args = append(args, src.Path(0), dir+".f64", dir+".h5", dir+".f64")
		if dump := h5Tool(t, "h5dump", "-a", "u/ckpt_tolerance", src.Path(0)); !strings.Contains(dump, "(0): 0.001\n") {
			t.Errorf("%s: h5dump does not show the bound:\n%s", name, dump)
		}
		if opts.Compress == ckpt.CompressZstd { // h5dump would need a plugin
			if m := src.Manifest; m.Stored > m.Bytes/2 {
				t.Errorf("%s: %d bytes are stored as %d", name, m.Bytes, m.Stored)
			}
			continue
		}
		h5Tool(t, "h5dump", "-d", "u", "-b", "LE", "-o", dir+".dump", src.Path(0))
		got, errGot := os.ReadFile(dir + ".dump")
		want, errWant := os.ReadFile(dir + ".f64")
		if err := errors.Join(errGot, errWant); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: h5dump reads other values than a restore (error: %v)", name, err)
		}
	}
	h5py(t, "rounded.py", args...)
}
