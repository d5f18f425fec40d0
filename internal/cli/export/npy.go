package export

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/layout"
)

// NPY writes a selection to an empty file in NumPy's format. A struct becomes a
// structured type, and an element that is an array adds axes. Holes are zero.
func NPY(dst *os.File, s Selection) error {
	shape := s.shape()
	if s.Kind == layout.KindValue && !window.Opaque(s.Array.Array) && s.Box.Len() == 1 {
		shape = nil
	}
	header := npyHeader(s.Type, shape)
	if _, err := dst.Write(header); err != nil {
		return err
	}
	if err := dst.Truncate(int64(len(header) + s.Box.Len()*s.Type.Size)); err != nil {
		return err
	}
	return s.CopyTo(io.NewOffsetWriter(dst, int64(len(header))), s.Box)
}

func npyHeader(t *layout.Type, shape []int) []byte {
	const magic, alignment = "\x93NUMPY", 64
	descr, tuple := npyType(t, shape)
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s, }", descr, tuple)
	version, width := byte(1), 2 // of the length that follows the version
	if len(text)+alignment > math.MaxUint16 {
		version, width = 2, 4
	}
	header := append([]byte(magic), version, 0)
	text += strings.Repeat(" ", alignment-1-(len(header)+width+len(text))%alignment) + "\n"
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(text)))
	return append(append(header, length[:width]...), text...)
}

// npyType returns Python literals for the type and the shape of an array of t.
func npyType(t *layout.Type, shape []int) (descr, tuple string) {
	for ; t.Class == layout.Vector; t = t.Elem {
		shape = append(shape, t.Len)
	}
	for _, n := range shape {
		tuple += fmt.Sprint(n, ", ")
	}
	tuple = "(" + strings.TrimSuffix(tuple, " ") + ")"
	if t.Class != layout.Struct {
		return fmt.Sprintf("'<%c%d'", t.Class[0], t.Size), tuple // NumPy's letter is the initial
	}
	var fields []string
	end := 0
	padTo := func(offset int) {
		if offset > end {
			fields = append(fields, fmt.Sprintf("('', '|V%d')", offset-end))
		}
	}
	for _, f := range t.Fields {
		padTo(f.Offset)
		descr, tuple := npyType(f.Type, nil)
		fields = append(fields, fmt.Sprintf("(%+q, %s, %s)", f.Name, descr, tuple)) // Go's escapes are Python's
		end = f.Offset + f.Type.Size
	}
	padTo(t.Size)
	return "[" + strings.Join(fields, ", ") + "]", tuple
}
