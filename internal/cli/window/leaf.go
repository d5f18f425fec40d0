package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/layout"
)

// A Leaf is one bool, integer or real number within an element. A complex
// number is two.
type Leaf struct {
	Class        layout.Class
	Offset, Size int32
}

// Leaves returns the leaves of t, by rising offset.
func Leaves(t *layout.Type) []Leaf { return appendLeaves(nil, t, 0) }

func appendLeaves(dst []Leaf, t *layout.Type, offset int) []Leaf {
	switch t.Class {
	case layout.Struct:
		for _, f := range t.Fields {
			dst = appendLeaves(dst, f.Type, offset+f.Offset)
		}
	case layout.Vector:
		for at := 0; at < t.Size; at += t.Elem.Size {
			dst = appendLeaves(dst, t.Elem, offset+at)
		}
	case layout.Complex:
		half := int32(t.Size / 2)
		dst = append(dst, Leaf{layout.Float, int32(offset), half}, Leaf{layout.Float, int32(offset) + half, half})
	default:
		dst = append(dst, Leaf{t.Class, int32(offset), int32(t.Size)})
	}
	return dst
}

// Name returns the path of a leaf of t, such as Pos[2] or Psi.imag. It is empty
// if t is a single number.
func (l Leaf) Name(t *layout.Type) string {
	name := ""
	for offset := int(l.Offset); ; {
		switch t.Class {
		case layout.Struct:
			f := t.Fields[slices.IndexFunc(t.Fields, func(f layout.Field) bool { return offset < f.Offset+f.Type.Size })]
			name, t, offset = name+"."+f.Name, f.Type, offset-f.Offset
			continue
		case layout.Vector:
			name, t, offset = fmt.Sprintf("%s[%d]", name, offset/t.Elem.Size), t.Elem, offset%t.Elem.Size
			continue
		case layout.Complex:
			name += [...]string{".real", ".imag"}[2*offset/t.Size]
		}
		return strings.TrimPrefix(name, ".")
	}
}

// Bits returns the leaf's bytes in an element, sign-extended if it is an Int.
func (l Leaf) Bits(element []byte) uint64 {
	data := element[l.Offset:]
	var bits uint64
	switch l.Size {
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 4:
		bits = uint64(binary.LittleEndian.Uint32(data))
	case 2:
		bits = uint64(binary.LittleEndian.Uint16(data))
	default:
		bits = uint64(data[0])
	}
	if unused := 64 - 8*l.Size; l.Class == layout.Int {
		return uint64(int64(bits<<unused) >> unused)
	}
	return bits
}

// Float returns the nearest float64 to the leaf's value.
func (l Leaf) Float(element []byte) float64 {
	switch bits := l.Bits(element); {
	case l.Class == layout.Float && l.Size == 8:
		return math.Float64frombits(bits)
	case l.Class == layout.Float:
		return float64(math.Float32frombits(uint32(bits)))
	case l.Class == layout.Int:
		return float64(int64(bits))
	default:
		return float64(bits)
	}
}

// Append appends the shortest text that reads back as the leaf's value.
func (l Leaf) Append(dst, element []byte) []byte {
	switch l.Class {
	case layout.Bool:
		return strconv.AppendBool(dst, l.Bits(element) != 0)
	case layout.Int:
		return strconv.AppendInt(dst, int64(l.Bits(element)), 10)
	case layout.Uint:
		return strconv.AppendUint(dst, l.Bits(element), 10)
	}
	return strconv.AppendFloat(dst, l.Float(element), 'g', -1, 8*int(l.Size))
}
