package cp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/setting"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// maxValue is the most bytes in a value that can be set, since that takes all of it into memory.
const maxValue = 8 << 20

// addValue adds the source of a Value, with its settings applied.
func (p *Plan) addValue(v *variable, number int) error {
	switch {
	case v.Kind != layout.KindValue:
		return refuse("cannot set %q, which is %v and not a Value; an array can be replaced from a .npy file", v.Name, v.Array)
	case v.Len()*v.Type.Size > maxValue:
		return refuse("cannot set %q, which has more than %d MiB", v.Name, maxValue>>20)
	}
	stored := p.index.Array(v.Name, layout.PartData)
	e := value.Encoded{Form: value.Form(v.Form), Type: v.Type, Data: make([]byte, v.Len()*v.Type.Size)}
	if err := (&stream{array: stored}).read(e.Data, layout.Whole(v.Shape)); err != nil {
		return err
	}
	root, err := value.Parse(e)
	if err != nil {
		return stored.Damaged("%v", err)
	}
	for _, s := range v.settings {
		if text, whole := strings.CutPrefix(s, "="); whole && e.Form == value.Text {
			e.Data = []byte(text)
		} else if err := set(root, s); err != nil {
			return refuse("cannot set %q: %w", v.Name+s, err)
		}
	}
	a := &p.manifest.Arrays[number]
	a.Shape = []int{len(e.Data) / a.Type.Size}
	p.addSlabs(number, slabsOf(a), func(dst []byte, box layout.Box) error {
		grid.Copy(grid.View{Data: dst, Box: box, Elem: a.Type.Size}, grid.View{Data: e.Data, Box: layout.Whole(a.Shape), Elem: a.Type.Size}, box)
		return nil
	})
	return nil
}

// set applies a setting such as ".Pos[2]=0.5" to the bytes of a node.
func set(n value.Node, s string) error {
	if n.Tag == value.TagPointer {
		children := n.Children()
		return set(children.Next(), s)
	}
	if names, values, ok := membersOf(n); ok {
		path, dotted := strings.CutPrefix(s, ".")
		name, rest, found := cutName(path, "=.[", func(name string) bool { return slices.Contains(names, name) })
		if !dotted || !found {
			return fmt.Errorf("after a dot, name one of %.100q", names[:min(len(names), 50)])
		}
		return set(values[slices.Index(names, name)], rest)
	}
	if length, next, ok := n.List(); ok {
		index, rest, _ := strings.Cut(s, "]")
		i, err := strconv.Atoi(strings.TrimPrefix(index, "["))
		if err != nil || !strings.HasPrefix(s, "[") || i < 0 || i >= length {
			return fmt.Errorf("name one of the %d elements of %v, counting from [0]", length, n)
		}
		for range i {
			next()
		}
		return set(next(), rest)
	}
	text, whole := strings.CutPrefix(s, "=")
	switch {
	case !whole:
		return fmt.Errorf("%v has no fields or elements", n)
	case n.Tag != value.TagPlain:
		return fmt.Errorf("it is %v; within a Go value, only numbers and bools can be set", n)
	case !parseScalar(n.Data, n.Type, strings.TrimSpace(text)):
		return fmt.Errorf("%q does not fit %v", text, n)
	}
	return nil
}

// membersOf returns the fields of a struct, or the entries of a map whose keys are strings.
func membersOf(n value.Node) (names []string, values []value.Node, ok bool) {
	if n.Tag != value.TagMap {
		return n.Record()
	}
	children := n.Children()
	for range n.Len {
		key := children.Next()
		if key.Tag != value.TagString {
			return nil, nil, false
		}
		names, values = append(names, string(key.Data)), append(values, children.Next())
	}
	return names, values, true
}

// parseScalar writes the bool or number that text spells into dst, if it fits t.
func parseScalar(dst []byte, t *layout.Type, text string) bool {
	switch t.Class {
	case layout.Bool:
		word := strings.ToLower(text)
		truth := slices.Contains(setting.True, word)
		dst[0] = 0
		if truth {
			dst[0] = 1
		}
		return truth || slices.Contains(setting.False, word)
	case layout.Float:
		x, err := parseFloat(text, 8*t.Size)
		putFloat(dst, x)
		return err == nil
	case layout.Complex:
		z, err := strconv.ParseComplex(strings.ReplaceAll(text, "j", "i"), 8*t.Size)
		putFloat(dst[:t.Size/2], real(z))
		putFloat(dst[t.Size/2:], imag(z))
		return err == nil
	}
	// A count of steps is often written as 1e6, and one with leading zeros is still decimal.
	x, _, err := big.ParseFloat(text, 10, uint(64+4*len(text)), big.ToNearestEven)
	if err != nil || !x.IsInt() {
		return false
	}
	unused := 64 - 8*t.Size
	bits, accuracy := x.Uint64()
	fits := bits<<unused>>unused == bits
	if t.Class == layout.Int {
		var n int64
		n, accuracy = x.Int64()
		bits, fits = uint64(n), n<<unused>>unused == n
	}
	copy(dst, binary.LittleEndian.AppendUint64(nil, bits))
	return fits && accuracy == big.Exact
}

// parseFloat rounds to the nearest number of the given bits, but not to zero or infinity.
func parseFloat(text string, bits int) (float64, error) {
	x, err := strconv.ParseFloat(text, bits)
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	if err == nil && x == 0 && strings.ContainsAny(digits, "123456789") {
		err = errors.New("too small")
	}
	return x, err
}

func putFloat(dst []byte, x float64) {
	if len(dst) == 4 {
		binary.LittleEndian.PutUint32(dst, math.Float32bits(float32(x)))
	} else {
		binary.LittleEndian.PutUint64(dst, math.Float64bits(x))
	}
}
