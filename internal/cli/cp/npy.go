package cp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/layout"
)

// An npyHeader describes the array in a .npy file.
type npyHeader struct {
	elem    *layout.Type
	swapped []span // the big-endian numbers in an element
	shape   []int
	fortran bool
	length  int64 // of the header itself
}

type span struct{ offset, size int }

var errHeader = errors.New("its .npy header is malformed")

func readNPYHeader(r io.Reader) (*npyHeader, error) {
	const magic, maxHeader = "\x93NUMPY", 1 << 20
	var opening [len(magic) + 2]byte
	if _, err := io.ReadFull(r, opening[:]); err != nil || !strings.HasPrefix(string(opening[:]), magic) {
		return nil, errors.New("it is not a .npy file, as numpy.save writes")
	}
	version, width := opening[len(magic)], 4 // of the length that follows
	switch version {
	case 1:
		width = 2
	case 2, 3:
	default:
		return nil, fmt.Errorf("its .npy version %d is unknown", version)
	}
	var length [4]byte
	_, err := io.ReadFull(r, length[:width])
	n := binary.LittleEndian.Uint32(length[:])
	if err != nil || n > maxHeader {
		return nil, errHeader
	}
	text := make([]byte, n)
	if _, err := io.ReadFull(r, text); err != nil {
		return nil, errHeader
	}
	h := &npyHeader{length: int64(len(opening) + width + len(text))}
	if version < 3 {
		text = fromLatin1(text)
	}
	return h, h.parse(string(text))
}

func fromLatin1(text []byte) (utf8 []byte) {
	for _, b := range text {
		utf8 = append(utf8, string(rune(b))...)
	}
	return utf8
}

func (h *npyHeader) parse(text string) (err error) {
	var s scanner.Scanner
	s.Init(strings.NewReader(text))
	s.Mode, s.Error = scanner.ScanIdents|scanner.ScanInts, func(*scanner.Scanner, string) {}
	items, _ := literal(&s, s.Scan(), 0).([]any)
	entries := map[string]any{}
	for pair := range slices.Chunk(items, 2) {
		key, _ := pair[0].(string)
		entries[key] = pair[len(pair)-1]
	}
	var ordered, shaped bool
	h.fortran, ordered = entries["fortran_order"].(bool)
	h.shape, shaped = shapeOf(entries["shape"])
	if !ordered || !shaped {
		return errHeader
	}
	if h.elem, h.swapped, err = typeOf(entries["descr"]); err != nil {
		return err
	}
	return h.elem.Validate()
}

// literal reads a Python literal that begins with token. It returns a bool, an int, a string or,
// for a tuple, a list or a dictionary, the []any of its items. It returns nil for anything else.
func literal(s *scanner.Scanner, token rune, depth int) any {
	const maxDepth = 100
	if end := map[rune]rune{'(': ')', '[': ']', '{': '}'}[token]; end != 0 && depth < maxDepth {
		items := []any{}
		for token = s.Scan(); token != end; token = s.Scan() {
			if token == ',' || token == ':' {
				continue
			}
			item := literal(s, token, depth+1)
			if item == nil {
				return nil
			}
			items = append(items, item)
		}
		return items
	}
	switch text := s.TokenText(); {
	case token == '\'' || token == '"':
		return quoted(s, token)
	case text == "True" || text == "False":
		return text == "True"
	case token == scanner.Int:
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
	}
	return nil
}

// quoted reads the rest of a string, or returns nil.
func quoted(s *scanner.Scanner, quote rune) any {
	var raw, text []rune
	for r := s.Next(); r != quote; r = s.Next() {
		if r == scanner.EOF {
			return nil
		}
		raw = append(raw, r)
		if r == '\\' {
			raw = append(raw, s.Next())
		}
	}
	for rest := string(raw); rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, byte(quote))
		if err != nil {
			return nil
		}
		text, rest = append(text, r), tail
	}
	return string(text)
}

func shapeOf(tuple any) (shape []int, ok bool) {
	items, ok := tuple.([]any)
	for _, item := range items {
		n, whole := item.(int)
		shape, ok = append(shape, n), ok && whole
	}
	return shape, ok
}

var npyClasses = map[byte]layout.Class{'b': layout.Bool, 'i': layout.Int, 'u': layout.Uint, 'f': layout.Float, 'c': layout.Complex}

// typeOf returns the type that NumPy's description means, and its big-endian numbers.
func typeOf(description any) (t *layout.Type, swapped []span, _ error) {
	if fields, ok := description.([]any); ok {
		return structOf(fields)
	}
	code, _ := description.(string)
	if len(code) >= 3 && strings.ContainsAny(code[:1], "<>|=") {
		size, _ := strconv.Atoi(code[2:])
		t = &layout.Type{Class: npyClasses[code[1]], Size: size}
	}
	switch {
	case t.Validate() != nil:
		return nil, nil, fmt.Errorf("a checkpoint has no elements of NumPy's type %.40q", code)
	case code[0] != '>':
		return t, nil, nil
	case t.Class == layout.Complex:
		return t, []span{{0, t.Size / 2}, {t.Size / 2, t.Size / 2}}, nil
	}
	return t, []span{{0, t.Size}}, nil
}

func structOf(fields []any) (t *layout.Type, swapped []span, _ error) {
	t = &layout.Type{Class: layout.Struct}
	for _, item := range fields {
		field, _ := item.([]any)
		if len(field) < 2 || t.Size > layout.MaxElemSize {
			return nil, nil, errHeader
		}
		name, _ := field[0].(string)
		code, _ := field[1].(string)
		if padding, err := strconv.ParseUint(strings.TrimPrefix(code, "|V"), 10, 20); name == "" && err == nil {
			t.Size += int(padding)
			continue
		}
		ft, spans, err := typeOf(field[1])
		if err != nil {
			return nil, nil, err
		}
		size := ft.Size // of one item, if the field is an array
		if len(field) > 2 {
			shape, ok := shapeOf(field[2])
			if ft, err = elem.Fold(ft, shape); !ok || err != nil {
				return nil, nil, errHeader
			}
		}
		for at := 0; at < ft.Size; at += size {
			for _, s := range spans {
				swapped = append(swapped, span{t.Size + at + s.offset, s.size})
			}
		}
		t.Fields, t.Size = append(t.Fields, layout.Field{Name: name, Offset: t.Size, Type: ft}), t.Size+ft.Size
	}
	return t, swapped, nil
}
