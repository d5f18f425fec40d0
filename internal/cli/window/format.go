package window

import (
	"fmt"
	"time"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/value"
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
		return fmt.Append(out, elem.Scalar(n.Type, n.Data))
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
