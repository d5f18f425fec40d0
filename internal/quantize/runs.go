package quantize

import (
	"iter"
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
)

// A Run is numbers of one width that lie end to end in an element.
type Run struct {
	Offset int // in bytes
	Width  int // 4 or 8
	Count  int
}

// End returns the offset after r.
func (r Run) End() int { return r.Offset + r.Width*r.Count }

// Runs returns the longest runs of floating-point numbers in t, in order. A complex number counts as two.
func Runs(t *layout.Type) []Run {
	return RunsOf(t, func(t *layout.Type) bool { return t.Class == layout.Float || t.Class == layout.Complex })
}

// RunsOf is [Runs] for the scalars that are wanted.
func RunsOf(t *layout.Type, wanted func(*layout.Type) bool) []Run {
	return appendRuns(nil, t, 0, wanted)
}

func appendRuns(runs []Run, t *layout.Type, offset int, wanted func(*layout.Type) bool) []Run {
	r := Run{offset, t.Size, 1}
	switch {
	case wanted(t):
		if t.Class == layout.Complex {
			r = Run{offset, t.Size / 2, 2}
		}
	case t.Class == layout.Vector:
		inner := RunsOf(t.Elem, wanted)
		if len(inner) == 0 || t.Len == 0 {
			return runs
		}
		r = inner[0]
		if r.Width*r.Count == t.Elem.Size {
			r = Run{offset, r.Width, r.Count * t.Len}
			break
		}
		for i := range t.Len {
			runs = appendRuns(runs, t.Elem, offset+i*t.Elem.Size, wanted)
		}
		return runs
	default:
		for _, f := range t.Fields {
			runs = appendRuns(runs, f.Type, offset+f.Offset, wanted)
		}
		return runs
	}
	if last := len(runs) - 1; last >= 0 && runs[last].Width == r.Width && runs[last].End() == r.Offset {
		runs[last].Count += r.Count
		return runs
	}
	return append(runs, r)
}

// floats tells where the floating-point numbers of an element lie.
type floats struct {
	size int // of an element
	runs []Run
}

// dense reports whether elements hold nothing but numbers of one width.
func (f floats) dense() bool { return len(f.runs) == 1 && f.runs[0].Width*f.runs[0].Count == f.size }

// in yields the width and the bytes of each run of numbers in some elements.
func (f floats) in(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		if f.dense() {
			yield(f.runs[0].Width, data)
			return
		}
		for ; len(data) > 0; data = data[f.size:] {
			for _, r := range f.runs {
				if !yield(r.Width, data[r.Offset:r.End()]) {
					return
				}
			}
		}
	}
}

type float interface{ float32 | float64 }

// view returns p as numbers. It needs no alignment.
func view[F float](p []byte) []F {
	return unsafe.Slice((*F)(unsafe.Pointer(unsafe.SliceData(p))), len(p)/int(unsafe.Sizeof(F(0))))
}
