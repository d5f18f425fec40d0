package abft

import (
	"fmt"
	"reflect"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// A view is a matrix as BLAS sees it: rows in memory, which may stand for their transpose.
type view struct {
	raw        blas64.General
	transposed bool
}

// viewOf returns a view of a's own memory if a is dense, and of a copy otherwise.
func viewOf(a mat.Matrix) (view, error) {
	if v := reflect.ValueOf(a); a == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return view{}, errNil
	}
	if t, ok := a.(mat.Untransposer); ok {
		v, err := viewOf(t.Untranspose())
		return v.transpose(), err
	}
	if r, c := a.Dims(); r == 0 || c == 0 {
		return view{}, fmt.Errorf("abft: %d×%d matrix: %w", r, c, mat.ErrZeroLength)
	}
	switch a := a.(type) {
	case mat.RawMatrixer:
		return view{raw: a.RawMatrix()}, nil
	case *mat.VecDense:
		v := a.RawVector()
		return view{raw: blas64.General{Rows: v.N, Cols: 1, Stride: v.Inc, Data: v.Data}}, nil
	}
	return view{raw: mat.DenseCopyOf(a).RawMatrix()}, nil
}

func viewsOf(a, b mat.Matrix) (av, bv view, err error) {
	if av, err = viewOf(a); err != nil {
		return av, bv, err
	}
	bv, err = viewOf(b)
	return av, bv, err
}

func (v view) transpose() view { return view{v.raw, !v.transposed} }

func (v view) op() blas.Transpose {
	if v.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

func (v view) dims() (rows, cols int) {
	if v.transposed {
		return v.raw.Cols, v.raw.Rows
	}
	return v.raw.Rows, v.raw.Cols
}

// strides returns the distances in memory to the next row and to the next column.
func (v view) strides() (down, across int) {
	if v.transposed {
		return 1, v.raw.Stride
	}
	return v.raw.Stride, 1
}

// row returns row i. If its elements lie apart, it copies them to *buf, which it allocates once.
func (v view) row(i int, buf *[]float64) []float64 {
	_, cols := v.dims()
	down, across := v.strides()
	if across == 1 {
		return v.raw.Data[i*down:][:cols]
	}
	if *buf == nil {
		*buf = make([]float64, cols)
	}
	for j := range *buf {
		(*buf)[j] = v.raw.Data[i*down+j*across]
	}
	return *buf
}

// stored returns row i as it lies in memory, whether or not v is transposed.
func (v view) stored(i int) []float64 { return v.raw.Data[i*v.raw.Stride:][:v.raw.Cols] }

func (v view) clone() view {
	var d mat.Dense
	d.SetRawMatrix(v.raw)
	return view{mat.DenseCopyOf(&d).RawMatrix(), v.transposed}
}

// overlaps reports whether v and w share an element. Views that only interleave do not.
func (v view) overlaps(w view) bool {
	offset := int(uintptr(unsafe.Pointer(&v.raw.Data[0]))-uintptr(unsafe.Pointer(&w.raw.Data[0]))) / 8
	if offset >= len(w.raw.Data) || -offset >= len(v.raw.Data) {
		return false
	}
	for i := range v.raw.Rows {
		start := offset + i*v.raw.Stride
		first := 0 // the first row of w that ends after start
		if start >= w.raw.Cols {
			first = (start-w.raw.Cols)/w.raw.Stride + 1
		}
		if first < w.raw.Rows && first*w.raw.Stride < start+v.raw.Cols {
			return true
		}
	}
	return false
}

// fit returns an error unless c has the shape of the product of a and b.
func fit(c, a, b view) error {
	rows, cols, err := productDims(a, b)
	if r, n := c.dims(); err == nil && (r != rows || n != cols) {
		return fmt.Errorf("abft: the product is %d×%d, not %d×%d: %w", rows, cols, r, n, mat.ErrShape)
	}
	return err
}

func productDims(a, b view) (rows, cols int, err error) {
	rows, ac := a.dims()
	br, cols := b.dims()
	if ac != br {
		return 0, 0, fmt.Errorf("abft: %d×%d times %d×%d: %w", rows, ac, br, cols, mat.ErrShape)
	}
	return rows, cols, nil
}

func contiguous(x []float64) blas64.Vector { return blas64.Vector{N: len(x), Inc: 1, Data: x} }

func bytesOf(x []float64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 8*len(x))
}
