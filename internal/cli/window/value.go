package window

import (
	"fmt"

	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxText is the most bytes in a value that is shown as text. Parsing one takes
// many times its size.
const maxText = 256 << 10

// Opaque reports whether a holds encoded Go values, whose elements mean nothing alone.
func Opaque(a *layout.Array) bool { return a.Form != "" && a.Form != string(value.Plain) }

// TypeName describes the elements of a, or the encoding of its values.
func TypeName(a *layout.Array) string {
	switch {
	case a.Form == string(value.Text):
		return "string"
	case a.Form == string(value.Graph):
		return "Go graph"
	case Opaque(a):
		return "Go value"
	}
	return a.Type.String()
}

// Text takes the whole of the item that Next has just reached in a Value or Local.
func (l *List) Text() (string, error) {
	if l.array.Form == string(value.Graph) {
		return graphText(l.left), nil
	}
	if l.left*l.array.Type.Size > maxText {
		return "", fmt.Errorf("variable %q is too large to show as text", l.array.Name)
	}
	data, err := l.Take(l.left)
	if err != nil {
		return "", err
	}
	return l.array.Text(data)
}

// Text returns one whole value of a Value or Local as a line for people.
func (a *Array) Text(data []byte) (string, error) {
	if a.Form == string(value.Graph) {
		return graphText(len(data)), nil
	}
	text, err := formatValue(value.Encoded{Form: value.Form(a.Form), Type: a.Type, Data: data})
	if err != nil {
		return "", a.Damaged("%v", err)
	}
	return text, nil
}

// graphText stands for a graph, which only its program can read.
func graphText(bytes int) string { return fmt.Sprintf("(%d bytes)", bytes) }
