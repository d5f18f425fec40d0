package hdf5

import (
	"cmp"
	"path/filepath"
	"sync"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/onefile"
	"github.com/ckpt-go/ckpt/internal/stage"
	"github.com/ckpt-go/ckpt/internal/vfs"
	"github.com/ckpt-go/ckpt/internal/xdmf"
)

const fileName = xdmf.DataName

// An output is a leader's side of the file. Rank 0's output also writes HDF5's
// structure and the XDMF file.
type output struct {
	*onefile.File
	a       *stage.Attempt
	planned *h5.Structure

	// The ring already orders describe before the end of Drain. The race detector
	// cannot see that, so order says it again.
	order             sync.Mutex
	building, writing sync.WaitGroup
	// These are valid once writing is done.
	extras []format.Extent // of the HDF5 file
	end    int64
	xdmf   []byte
	errs   [2]error
}

// describe starts to build and write the structure around the data.
func (o *output) describe(sets []h5.Dataset, dataEnd int64, extras []format.Extent) {
	o.order.Lock()
	defer o.order.Unlock()
	o.building.Add(1)
	o.writing.Go(func() {
		s, err := o.structure(sets, dataEnd)
		o.building.Done()
		o.extras = append([]format.Extent{extentOf(s.Head, 0), extentOf(s.Tail, dataEnd)}, extras...)
		o.Finish = func(size int64) error {
			h5.Extend(s.Head, size)
			o.extras[0] = extentOf(s.Head, 0)
			return vfs.WriteFull(o.Descriptor(), s.Head[:h5.SuperblockSize], 0)
		}
		o.end = dataEnd + int64(len(s.Tail))
		if err == nil {
			err = cmp.Or(vfs.WriteFull(o.Descriptor(), s.Head, 0), vfs.WriteFull(o.Descriptor(), s.Tail, dataEnd))
		}
		o.errs[0] = err
	})
	o.writing.Go(func() {
		o.xdmf = xdmf.Describe(o.a.Manifest.Step, o.a.Manifest.Arrays)
		if o.xdmf != nil {
			o.errs[1] = vfs.WriteFile(o.a.FS, filepath.Join(o.a.Dir, xdmf.Name), o.xdmf)
		}
	})
}

func (o *output) structure(sets []h5.Dataset, dataEnd int64) (s h5.Structure, err error) {
	build := func() { s, err = h5.Describe(o.a.Manifest, sets, dataEnd) }
	switch {
	case o.planned != nil:
		s = *o.planned
	case o.a.OnCaller != nil:
		o.a.OnCaller(build)
	default:
		build()
	}
	return s, err
}

func extentOf(data []byte, offset int64) format.Extent {
	return format.Extent{Offset: offset, Length: int64(len(data)), Sum: format.Checksum(data)}
}

// Drain implements stage.Output. Segments end only after describe is called.
func (o *output) Drain(segments stage.Segments) error {
	err := o.File.Drain(segments)
	o.order.Lock()
	defer o.order.Unlock()
	o.writing.Wait()
	o.End = o.end
	return cmp.Or(err, o.errs[0], o.errs[1])
}

// Annotate implements stage.Annotator. The HDF5 file is the manifest's first.
func (o *output) Annotate(m *format.Manifest) {
	m.Extras = o.extras
	if o.xdmf != nil {
		whole := extentOf(o.xdmf, 0)
		whole.File = len(m.Files)
		m.Files = append(m.Files, format.File{Name: xdmf.Name, Size: whole.Length, Generation: m.Sequence})
		m.Extras = append(m.Extras, whole)
	}
}
