package elem

import (
	"unsafe"

	"github.com/ckpt-go/ckpt/layout"
)

// blockBytes keeps a block of elements in cache while each op passes over it.
const blockBytes = 16 << 10

// A program turns elements of one type into another.
type program struct {
	ops              []op
	dstSize, srcSize int
	gaps             bool // the ops may leave bytes unwritten
}

// An op fills one part of an element: by a cast, by a loop, or else by a copy.
type op struct {
	dst, src int // offsets in the element
	cast     kernel
	body     []op
	loop     strides // of body
	size     int     // of a copy
}

// strides says that there are n values to convert, which lie dst bytes apart in the
// destination and src bytes apart in the source.
type strides struct{ n, dst, src int }

// A kernel casts the numbers that s describes. Only narrowing can fail.
type kernel func(dst, src []byte, s strides) error

func (p *program) run(dst, src []byte) error {
	block := max(1, blockBytes/max(p.dstSize, p.srcSize))
	for i, total := 0, len(src)/p.srcSize; i < total; i += block {
		s := strides{min(block, total-i), p.dstSize, p.srcSize}
		out := dst[i*s.dst : (i+s.n)*s.dst : len(dst)]
		if p.gaps {
			clear(out)
		}
		if err := runOps(p.ops, out, src[i*s.src:], s); err != nil {
			return err
		}
	}
	return nil
}

func runOps(ops []op, dst, src []byte, s strides) (err error) {
	for i := 0; i < len(ops) && err == nil; i++ {
		o := &ops[i]
		dst, src := dst[o.dst:], src[o.src:]
		switch {
		case o.cast != nil:
			err = o.cast(dst, src, s)
		case o.body != nil:
			err = runLoops(o.body, dst, src, s, o.loop)
		default:
			copyStrided(dst, src, o.size, s)
		}
	}
	return err
}

// runLoops runs ops inside two loops, and makes the longer loop the inner one.
func runLoops(ops []op, dst, src []byte, outer, inner strides) error {
	if outer.n > inner.n {
		outer, inner = inner, outer
	}
	for i := range outer.n {
		if err := runOps(ops, dst[i*outer.dst:], src[i*outer.src:], inner); err != nil {
			return err
		}
	}
	return nil
}

func copyStrided(dst, src []byte, size int, s strides) {
	switch size {
	case 4:
		_ = cast[uint32, uint32](dst, src, s)
	case 8:
		_ = cast[uint64, uint64](dst, src, s)
	default:
		for i := range s.n {
			copy(dst[i*s.dst:][:size], src[i*s.src:])
		}
	}
}

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// at returns the number at an offset that [program.run] has shown to be in bounds.
func at[T number](data []byte, offset int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), offset))
}

func cast[D, S number](dst, src []byte, s strides) error {
	for i := range s.n {
		*at[D](dst, i*s.dst) = D(*at[S](src, i*s.src))
	}
	return nil
}

// widener returns the kernel that casts the numbers of src to those of dst, or
// nil if some value would not survive.
func widener(dst, src *layout.Type) kernel {
	integer := src.Class == layout.Int || src.Class == layout.Uint
	fits := dst.Class == src.Class || integer && (dst.Class == layout.Int || dst.Class == layout.Float)
	if !fits || dst.Size <= src.Size {
		return nil
	}
	switch src.String() {
	case "int8":
		return castFrom[int8](dst)
	case "int16":
		return castFrom[int16](dst)
	case "int32":
		return castFrom[int32](dst)
	case "uint8":
		return castFrom[uint8](dst)
	case "uint16":
		return castFrom[uint16](dst)
	case "uint32":
		return castFrom[uint32](dst)
	case "float32", "complex64":
		return cast[float64, float32]
	default:
		return nil
	}
}

func castFrom[S number](dst *layout.Type) kernel {
	switch {
	case dst.Class == layout.Float && dst.Size == 4:
		return cast[float32, S]
	case dst.Class == layout.Float:
		return cast[float64, S]
	case dst.Size == 2: // widening gives int and uint the same bits
		return cast[int16, S]
	case dst.Size == 4:
		return cast[int32, S]
	default:
		return cast[int64, S]
	}
}
