package foreign

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// conventions are the attributes with which netCDF says what stored numbers mean. They are
// applied as netCDF4-python applies them.
var conventions = []string{"_Unsigned", "scale_factor", "add_offset", "_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}

// defaultFills are what netCDF puts in the unwritten cells of a variable without _FillValue.
var defaultFills = map[string][]byte{
	"int8": bytesOf[int8](-127), "int16": bytesOf[int16](-32767), "int32": bytesOf[int32](-2147483647), "int64": bytesOf[int64](math.MinInt64 + 2),
	"uint8": bytesOf[uint8](255), "uint16": bytesOf[uint16](65535), "uint32": bytesOf[uint32](math.MaxUint32), "uint64": bytesOf[uint64](math.MaxUint64 - 1),
	"float32": bytesOf[float32](0x1.ep122), "float64": bytesOf[float64](0x1.ep122),
}

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func bytesOf[T number](x T) []byte { return elem.Bytes([]T{x}) }

func numbersIn[T number](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(T(0))))
}

// FillValue returns the element that stands for a cell that was never written. Nil means zeros.
func (d *Dataset) FillValue() []byte {
	if a := d.Attrs["_FillValue"]; a.Type != nil && a.Type.Equal(d.Type) && len(a.Data) == a.Type.Size {
		return a.Data
	}
	return defaultFills[d.Type.String()]
}

func (d *Dataset) unsigned() bool {
	return d.Type.Class == layout.Int && strings.EqualFold(d.Attrs["_Unsigned"].String(), "true")
}

// packedBy returns the attributes by which the numbers of d may mean something else.
func (d *Dataset) packedBy() []string {
	return slices.DeleteFunc(slices.Clone(conventions), func(name string) bool {
		a, ok := d.Attrs[name]
		switch name {
		case "_Unsigned":
			return !d.unsigned()
		case "scale_factor":
			return !ok || a.String() == "1"
		case "add_offset":
			return !ok || a.String() == "0"
		case "_FillValue":
			return !ok && d.Written == nil || a.String() == "NaN"
		}
		return !ok || a.String() == "NaN"
	})
}

// A step turns elements into those of another type.
type step struct {
	from, to *layout.Type
	run      func(dst, src []byte) error
}

// newUnpacker returns the step from the stored numbers of d to those that they mean, and the
// attributes that it ignores because no stored number can equal them. The result is floats,
// unless the program wants integers and the dataset has unscaled ones.
func newUnpacker(d *Dataset, integers bool) (_ step, ignored []string, _ error) {
	name := d.Type.String()
	if d.unsigned() {
		name += " unsigned"
	}
	build, ok := map[string]func(*Dataset, bool) (step, []string, error){
		"int8": unpacker[int8, int8], "int8 unsigned": unpacker[int8, uint8], "uint8": unpacker[uint8, uint8],
		"int16": unpacker[int16, int16], "int16 unsigned": unpacker[int16, uint16], "uint16": unpacker[uint16, uint16],
		"int32": unpacker[int32, int32], "int32 unsigned": unpacker[int32, uint32], "uint32": unpacker[uint32, uint32],
		"int64": unpacker[int64, int64], "int64 unsigned": unpacker[int64, uint64], "uint64": unpacker[uint64, uint64],
		"float32": unpacker[float32, float32], "float64": unpacker[float64, float64],
	}[name]
	if !ok {
		return step{}, nil, fmt.Errorf("its %s cannot be applied to elements of %v", strings.Join(d.packedBy(), " and "), d.Type)
	}
	return build(d, integers)
}

// unpacker is newUnpacker for numbers that are stored as S and meant as T.
func unpacker[S, T number](d *Dataset, integers bool) (_ step, ignored []string, _ error) {
	m, ignored := maskOf[S, T](d)
	f, err := formulaOf(d)
	if err != nil {
		return step{}, nil, err
	}
	s := step{from: d.Type, to: elem.Float64}
	switch {
	case integers && d.Type.Class != layout.Float && f.identity():
		s.to, s.run = d.Type, m.refuseMissing
		if d.unsigned() {
			s.to = &layout.Type{Class: layout.Uint, Size: d.Type.Size}
		}
	case f.singleSum:
		s.to, s.run = elem.Float32, func(dst, src []byte) error { return unpack(numbersIn[float32](dst), numbersIn[T](src), m, f) }
	default:
		s.run = func(dst, src []byte) error { return unpack(numbersIn[float64](dst), numbersIn[T](src), m, f) }
	}
	return s, ignored, nil
}

func unpack[F float32 | float64, T number](dst []F, src []T, m mask[T], f formula) error {
	for i, x := range src {
		switch y, exact := convert[F](x); {
		case m.hides(x):
			dst[i] = F(math.NaN())
		case !f.identity():
			dst[i] = F(f.apply(float64(x)))
		case !exact:
			return fmt.Errorf("its value %v does not convert to %T without loss", x, y)
		default:
			dst[i] = y
		}
	}
	return nil
}

// convert reports whether x survives as a T.
func convert[T, S number](x S) (_ T, exact bool) {
	y := T(x)
	return y, S(y) == x && (x < 0) == (y < 0) || math.IsNaN(float64(x)) && math.IsNaN(float64(y))
}

// A mask tells which stored numbers stand for missing cells.
type mask[T number] struct {
	missing   []T // sorted
	low, high []T // each has one bound or none
}

func maskOf[S, T number](d *Dataset) (m mask[T], ignored []string) {
	// get returns the numbers of an attribute, if they fit S and are count many. Zero is any count.
	get := func(name string, count int) []T {
		a, present := d.Attrs[name]
		list, exact := numbersAs[S, T](a)
		if exact && len(list) > 0 && (count == 0 || len(list) == count) {
			return list
		}
		if present {
			ignored = append(ignored, name)
		}
		return nil
	}
	m.missing = get("_FillValue", 1)
	// Bytes have too few values to give one up, unless the writer did fill with it.
	if m.missing == nil && !d.unsigned() && (d.Type.Size > 1 || !d.Unfilled) {
		m.missing, _ = numbersAs[S, T](Attribute{d.Type, d.FillValue()})
	}
	m.missing = append(m.missing, get("missing_value", 0)...)
	slices.Sort(m.missing)
	if both := get("valid_range", 2); both != nil {
		m.low, m.high = both[:1], both[1:]
	} else {
		m.low, m.high = get("valid_min", 1), get("valid_max", 1)
	}
	return m, ignored
}

// numbersAs returns the numbers of a as if they were stored as S and meant as T.
func numbersAs[S, T number](a Attribute) (list []T, exact bool) {
	for _, n := range a.numbers() {
		var s S
		switch x := n.(type) {
		case int64:
			s, exact = convert[S](x)
		case uint64:
			s, exact = convert[S](x)
		case float32:
			s, exact = convert[S](x)
		case float64:
			s, exact = convert[S](x)
		}
		if !exact {
			return nil, false
		}
		list = append(list, T(s))
	}
	return list, true
}

func (m mask[T]) hides(x T) bool {
	_, missing := slices.BinarySearch(m.missing, x)
	return missing || m.low != nil && x < m.low[0] || m.high != nil && x > m.high[0]
}

func (m mask[T]) refuseMissing(dst, src []byte) error {
	numbers := numbersIn[T](src)
	if i := slices.IndexFunc(numbers, m.hides); i >= 0 {
		return fmt.Errorf("its value %v marks a missing cell, and an integer cannot be NaN; read it as floats, or without Unpacked", numbers[i])
	}
	copy(dst, src)
	return nil
}

// A formula multiplies and then adds. Each result has single precision if both operands fit that.
type formula struct {
	scale, offset            float64
	singleProduct, singleSum bool
}

func formulaOf(d *Dataset) (f formula, err error) {
	single := d.Type.Size <= 2 || d.Type.Equal(elem.Float32)
	operand := func(name string, neutral float64) float64 {
		a, present := d.Attrs[name]
		list, _ := numbersAs[float64, float64](a)
		if len(list) == 1 && !math.IsNaN(list[0]) && !math.IsInf(list[0], 0) {
			single = single && (a.Type.Equal(elem.Float32) || list[0] == neutral)
			return list[0]
		}
		if present {
			err = fmt.Errorf("its %s is %.40q, and not one finite number", name, a)
		}
		return neutral
	}
	f.scale = operand("scale_factor", 1)
	f.singleProduct = single
	f.offset = operand("add_offset", 0)
	f.singleSum = single
	return f, err
}

func (f formula) identity() bool { return f.scale == 1 && f.offset == 0 }

func (f formula) apply(x float64) float64 {
	x = float64(x * f.scale) // the conversion forbids a fused multiply-add, which rounds differently
	if f.singleProduct {
		x = float64(float32(x))
	}
	if f.offset != 0 { // adding zero would lose the sign of -0
		x += f.offset
	}
	return x
}
