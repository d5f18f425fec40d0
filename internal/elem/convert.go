package elem

import (
	"fmt"

	"github.com/ckpt-go/ckpt/layout"
)

// A Converter turns stored elements into the wider or rearranged ones of a program
// that has changed since the save. It loses nothing, and is safe for concurrent use.
type Converter struct{ program program }

// ConverterFrom returns a Converter from src to n, or nil if the bytes need no
// change. Struct fields match by name; optional ones that src lacks become zero.
func (n Native) ConverterFrom(src *layout.Type) (*Converter, error) {
	if err := n.Validate(); err != nil || n.Equal(src) {
		return nil, err
	}
	p, err := compile(n, src, widener)
	if err != nil {
		return nil, err
	}
	if n.Size == src.Size && len(p.ops) == 1 && p.ops[0].size == src.Size { // one copy of the whole element
		return nil, nil
	}
	return &Converter{p}, nil
}

// Convert converts all the elements of src into dst, which must have room for
// them and must not overlap src.
func (c *Converter) Convert(dst, src []byte) {
	_ = c.program.run(dst, src) // widening cannot fail
}

// A compiler collects the ops for one element.
type compiler struct {
	kernelFor func(dst, src *layout.Type) kernel
	optional  map[*layout.Field]bool
	ops       []op
}

func compile(dst Native, src *layout.Type, kernelFor func(dst, src *layout.Type) kernel) (program, error) {
	c := compiler{kernelFor: kernelFor, optional: dst.Optional}
	err := c.add(dst.Type, src, op{})
	gaps := dst.Class == layout.Struct || dst.Class == layout.Vector
	return program{ops: c.ops, dstSize: dst.Size, srcSize: src.Size, gaps: gaps}, err
}

// add appends the ops for the part of an element at the offsets of o.
func (c *compiler) add(dst, src *layout.Type, o op) error {
	switch {
	case dst.Equal(src):
		c.addCopy(o, src.Size)
		return nil
	case dst.Class == layout.Struct && src.Class == layout.Struct:
		return c.addStruct(dst, src, o)
	case dst.Class == layout.Vector && src.Class == layout.Vector && dst.Len == src.Len:
		return c.addVector(dst, src, o)
	}
	o.cast = c.kernelFor(dst, src)
	if o.cast == nil {
		return fmt.Errorf("saved as %v, which does not convert to %v without loss", src, dst)
	}
	c.ops = append(c.ops, o)
	if src.Class == layout.Complex {
		c.ops = append(c.ops, op{dst: o.dst + dst.Size/2, src: o.src + src.Size/2, cast: o.cast})
	}
	return nil
}

func (c *compiler) addCopy(o op, size int) {
	if size == 0 {
		return
	}
	if len(c.ops) > 0 {
		last := &c.ops[len(c.ops)-1]
		if last.size > 0 && last.dst+last.size == o.dst && last.src+last.size == o.src {
			last.size += size
			return
		}
	}
	o.size = size
	c.ops = append(c.ops, o)
}

func (c *compiler) addVector(dst, src *layout.Type, o op) error {
	body := compiler{kernelFor: c.kernelFor, optional: c.optional}
	if err := body.add(dst.Elem, src.Elem, op{}); err != nil {
		return Under("[]", err)
	}
	if len(body.ops) > 0 && src.Len > 0 {
		o.body, o.loop = body.ops, strides{src.Len, dst.Elem.Size, src.Elem.Size}
		c.ops = append(c.ops, o)
	}
	return nil
}

func (c *compiler) addStruct(dst, src *layout.Type, o op) (err error) {
	saved := make(map[string]layout.Field, len(src.Fields))
	names := make([]string, len(src.Fields))
	for i, f := range src.Fields {
		saved[f.Name], names[i] = f, f.Name
	}
	for i, f := range dst.Fields {
		if from, ok := saved[f.Name]; ok {
			err = c.add(f.Type, from.Type, op{dst: o.dst + f.Offset, src: o.src + from.Offset})
		} else if !c.optional[&dst.Fields[i]] {
			err = Missing(names)
		}
		if err != nil {
			return Under("."+f.Name, err)
		}
	}
	return nil
}

// Missing returns the error for a field that is not among the saved ones.
func Missing(saved []string) error {
	return fmt.Errorf(`not among the saved fields %q; tag it ckpt:",optional" to restore it as zero`, saved)
}
