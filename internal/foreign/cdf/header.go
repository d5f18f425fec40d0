package cdf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/layout"
)

// The header is big-endian. A count has 4 bytes, or 8 in CDF-5. An offset has 8, or 4 in CDF-1.
// Tags and types have 4, and names and values are padded to a multiple of 4.
//
//	header     "CDF", version, count of records, list of dimension, list of attribute, list of variable
//	list       tag, count, items
//	name       count, bytes
//	dimension  name, length; that of the records is 0
//	attribute  name, type, count, values
//	variable   name, count, the number of each dimension, list of attribute, type, size, offset
const (
	tagDimensions = 10
	tagVariables  = 11
	tagAttributes = 12

	maxHeader = 32 << 20 // bounds the memory that a damaged count can claim
	maxAxes   = 1024     // as in libnetcdf
)

// types are those of the format, by number. Characters have none. Those after the sixth need CDF-5.
var types = [...]*layout.Type{
	1: {Class: layout.Int, Size: 1}, 2: nil, 3: {Class: layout.Int, Size: 2}, 4: {Class: layout.Int, Size: 4},
	5: {Class: layout.Float, Size: 4}, 6: {Class: layout.Float, Size: 8},
	7: {Class: layout.Uint, Size: 1}, 8: {Class: layout.Uint, Size: 2}, 9: {Class: layout.Uint, Size: 4},
	10: {Class: layout.Int, Size: 8}, 11: {Class: layout.Uint, Size: 8},
}

func sizeOf(t *layout.Type) int {
	if t == nil {
		return 1
	}
	return t.Size
}

func padded(n int) int { return (n + 3) &^ 3 }

type header struct {
	dimensions []dimension
	attrs      foreign.Attributes
	variables  []*variable
	byName     map[string]*variable
}

type dimension struct {
	name   string
	length int
}

type variable struct {
	foreign.Dataset
	name     string
	isRecord bool // its first axis is that of the records
	size     int  // in bytes, of one record if it has records
}

// A parser keeps its first failure, after which it reads only zeros.
type parser struct {
	r         *bufio.Reader
	at, limit int
	version   byte
	err       error
}

// parse reads the header of a file of the given size.
func parse(r io.Reader, size int) (*header, error) {
	p := &parser{r: bufio.NewReader(r), limit: min(size, maxHeader)}
	if magic := p.bytes(4, 1); Is(magic) {
		p.version = magic[3]
	} else {
		p.fail("it has no known version")
	}
	h := &header{byName: map[string]*variable{}}
	records := p.word(p.countSize())
	p.list(tagDimensions, func() { h.dimensions = append(h.dimensions, dimension{p.name(), p.count()}) })
	h.attrs = p.attributes()
	p.list(tagVariables, func() {
		v := p.variable(h.dimensions)
		if h.byName[v.name] != nil {
			p.fail("two variables are named %.200q", v.name)
		}
		h.variables, h.byName[v.name] = append(h.variables, v), v
	})
	streaming := records == math.MaxUint64>>(64-8*p.countSize()) // the writer could not go back to count them
	if p.err == nil {
		p.err = h.place(p.at, size, int(min(records, layout.MaxBytes)), streaming)
	}
	if p.err != nil {
		return nil, fmt.Errorf("the netCDF header cannot be read: %w", p.err)
	}
	return h, nil
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("before byte %d, %s", p.at, fmt.Sprintf(format, args...))
	}
}

// bytes reads count items of the given size, and their padding.
func (p *parser) bytes(count, size int) []byte {
	switch fits := count <= (p.limit-p.at)/4*4/size; {
	case !fits && p.limit == maxHeader:
		p.fail("it claims to exceed the limit of %d MiB", maxHeader>>20)
	case !fits:
		p.fail("it claims more bytes than the file has, which is truncated or damaged")
	}
	if p.err != nil {
		return nil
	}
	data := make([]byte, padded(count*size))
	_, p.err = io.ReadFull(p.r, data)
	p.at += len(data)
	return data[:count*size]
}

func (p *parser) word(size int) (n uint64) {
	for _, b := range p.bytes(1, size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (p *parser) number(size int) int {
	n := p.word(size)
	if n > layout.MaxBytes {
		p.fail("the number %d is too large", n)
		return 0
	}
	return int(n)
}

func (p *parser) countSize() int {
	if p.version == 5 {
		return 8
	}
	return 4
}

func (p *parser) count() int { return p.number(p.countSize()) }

func (p *parser) name() string {
	name := p.bytes(p.count(), 1)
	if len(name) == 0 {
		p.fail("a name is empty")
	}
	return string(name)
}

// list calls item for each item. Nothing is allocated for a count, so a false one costs nothing.
func (p *parser) list(tag int, item func()) {
	got, count := p.number(4), p.count()
	if got != tag && (got != 0 || count != 0) {
		p.fail("a list has the tag %d in place of %d", got, tag)
	}
	for ; count > 0 && p.err == nil; count-- {
		item()
	}
}

func (p *parser) element() *layout.Type {
	n := p.number(4)
	if n < 1 || n >= len(types) || n > 6 && p.version != 5 {
		p.fail("the type %d is unknown", n)
		return nil
	}
	return types[n]
}

func (p *parser) attributes() foreign.Attributes {
	attrs := foreign.Attributes{}
	p.list(tagAttributes, func() {
		name, t := p.name(), p.element()
		data := p.bytes(p.count(), sizeOf(t))
		swap(data, sizeOf(t))
		if t == nil {
			data = bytes.TrimRight(data, "\x00")
		}
		attrs[name] = foreign.Attribute{Type: t, Data: data}
	})
	return attrs
}

func (p *parser) variable(dimensions []dimension) *variable {
	v := &variable{name: p.name()}
	axes := p.count()
	if axes > maxAxes {
		p.fail("variable %.200q has %d axes", v.name, axes)
	}
	for i := 0; i < axes && p.err == nil; i++ {
		switch id := p.count(); {
		case id >= len(dimensions):
			p.fail("variable %.200q has the unknown dimension %d", v.name, id)
		case i > 0 && dimensions[id].length == 0:
			p.fail("variable %.200q has its records on another axis than the first", v.name)
		default:
			v.Shape, v.Axes = append(v.Shape, dimensions[id].length), append(v.Axes, dimensions[id].name)
		}
	}
	v.Attrs, v.Type = p.attributes(), p.element()
	p.word(p.countSize()) // its size, which is wrong for large variables
	v.Offset = p.number(min(4*int(p.version), 8))
	v.isRecord, v.size = slices.Contains(v.Shape, 0), sizeOf(v.Type)
	for _, n := range v.Shape {
		if n > layout.MaxBytes/v.size {
			p.fail("variable %.200q has the impossible shape %v", v.name, v.Shape)
			break
		}
		v.size *= max(n, 1)
	}
	return v
}

// place checks that the variables follow the header and each other, gives them their number of
// records, and refuses those that the file does not hold in full.
func (h *header) place(end, fileSize, records int, streaming bool) error {
	var fixed, recorded []*variable
	stride := 0
	for _, v := range h.variables {
		if !v.isRecord {
			fixed = append(fixed, v)
			continue
		}
		recorded, stride = append(recorded, v), stride+padded(v.size)
		if stride > layout.MaxBytes {
			return errors.New("its records are impossibly large")
		}
	}
	if len(recorded) == 1 { // a lone variable has no padding between its records
		stride = recorded[0].size
	}
	for _, v := range slices.Concat(fixed, recorded) {
		if v.Offset < end || v.isRecord && v.Offset+v.size > recorded[0].Offset+stride {
			return fmt.Errorf("variable %.200q overlaps another part of the file", v.name)
		}
		end = v.Offset + v.size
	}
	// held returns the number of records in the file, of something whose first one has the given end.
	held := func(end int) int { return max(0, fileSize-end+stride) / stride }
	if streaming && recorded != nil {
		records = held(end)
	}
	for _, v := range fixed {
		if v.Offset+v.size > fileSize {
			v.Refusal = fmt.Errorf("the file is truncated: it has %d bytes, and the variable ends at %d", fileSize, v.Offset+v.size)
		}
	}
	for _, v := range recorded {
		v.Shape[0], v.Stride = records, stride
		if n := held(v.Offset + v.size); n < records {
			v.Refusal = fmt.Errorf("the file is truncated: it holds %d of the variable's %d records", n, records)
		}
	}
	return nil
}
