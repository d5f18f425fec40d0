package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxFormat is the length of text after which formatValue elides further items.
const maxFormat = 1 << 20

// formatValue returns e as one line for people to read. It needs no Go type.
func formatValue(e value.Encoded) (string, error) {
	n, err := value.Parse(e)
	if err != nil {
		return "", err
	}
	return string(appendNode(nil, n)), nil
}

func appendNode(out []byte, n value.Node) []byte {
	if length, next, ok := n.List(); ok {
		return appendEach(out, "[]", length, func(out []byte, _ int) []byte { return appendNode(out, next()) })
	}
	if names, values, ok := n.Record(); ok {
		return appendEach(out, "{}", len(names), func(out []byte, i int) []byte {
			quoted := fmt.Sprintf("%q", names[i]) // keeps control characters off the terminal
			return appendNode(fmt.Appendf(out, "%s: ", quoted[1:len(quoted)-1]), values[i])
		})
	}
	children := n.Children()
	switch n.Tag {
	case value.TagNil:
		return append(out, "nil"...)
	case value.TagPlain:
		return fmt.Append(out, scalarOf(n.Type, n.Data))
	case value.TagString, value.TagText:
		return fmt.Appendf(out, "%q", n.Data)
	case value.TagPointer:
		return appendNode(out, children.Next())
	case value.TagMap:
		return appendEach(out, "{}", n.Len, func(out []byte, _ int) []byte {
			out = append(appendNode(out, children.Next()), ": "...)
			return appendNode(out, children.Next())
		})
	case value.TagTime:
		t, _ := n.Time() // Parse has checked it
		return t.AppendFormat(out, time.RFC3339Nano)
	default:
		return fmt.Appendf(out, "bytes(%x)", n.Data)
	}
}

func appendEach(out []byte, brackets string, count int, appendItem func([]byte, int) []byte) []byte {
	out = append(out, brackets[0])
	for i := range count {
		if i > 0 {
			out = append(out, ", "...)
		}
		if len(out) > maxFormat {
			out = append(out, "..."...)
			break
		}
		out = appendItem(out, i)
	}
	return append(out, brackets[1])
}

func scalarOf(t *layout.Type, data []byte) any {
	var word [8]byte
	copy(word[:], data)
	bits := binary.LittleEndian.Uint64(word[:])
	switch {
	case t.Class == layout.Bool:
		return bits != 0
	case t.Class == layout.Uint:
		return bits
	case t.Class == layout.Int:
		unused := 64 - 8*t.Size
		return int64(bits) << unused >> unused
	case t.Class == layout.Float && t.Size == 4:
		return math.Float32frombits(uint32(bits))
	case t.Class == layout.Float:
		return math.Float64frombits(bits)
	case t.Size == 8:
		return complex(math.Float32frombits(uint32(bits)), math.Float32frombits(uint32(bits>>32)))
	default:
		return complex(math.Float64frombits(bits), math.Float64frombits(binary.LittleEndian.Uint64(data[8:])))
	}
}
