package export

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

const textBuffer = 64 << 10

// itemColumns say where an element lies, for the kinds that are read as lists.
var itemColumns = map[layout.Kind][]string{
	layout.KindValue:  {},
	layout.KindLocal:  {"rank"},
	layout.KindKeyed:  {"id"},
	layout.KindBlocks: {"key", "i"},
}

// CSV writes a header and then a line for each element: its place, and each of
// its numbers. Holes are zero.
func CSV(dst io.Writer, s Selection) error {
	t := &table{out: bufio.NewWriterSize(dst, textBuffer), leaves: window.Leaves(s.Type)}
	var err error
	if columns, isList := itemColumns[s.Kind]; isList && s.Part == layout.PartData {
		err = t.writeList(s, columns)
	} else {
		err = t.writeBox(s)
	}
	return cmp.Or(err, t.out.Flush())
}

type table struct {
	out    *bufio.Writer
	leaves []window.Leaf
	line   []byte
}

func (t *table) writeBox(s Selection) (err error) {
	var columns []string
	for _, axis := range s.Axes {
		columns = append(columns, fmt.Sprint("i", axis))
	}
	stream, err := s.Stream(s.Box)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stream.Close()) }()
	if err := t.writeHeader(s, columns); err != nil {
		return err
	}
	element, place := make([]byte, s.Type.Size), make([]int64, len(s.Axes))
	for n := range s.Box.Len() {
		if _, err := io.ReadFull(stream, element); err != nil {
			return err
		}
		rest := n
		for i, axis := range slices.Backward(s.Axes) {
			place[i], rest = int64(s.Box.Offset[axis]+rest%s.Box.Size[axis]), rest/s.Box.Size[axis]
		}
		if err := t.writeElement(place, element); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) writeList(s Selection, columns []string) error {
	if s.Box.Len() != s.Len() {
		return errs.Mismatch("variable %q was saved as %s, which only .npy can slice", s.Name, s.Kind)
	}
	list, err := s.List()
	if err != nil {
		return err
	}
	defer list.Close()
	if err := t.writeHeader(s, columns); err != nil {
		return err
	}
	if window.Opaque(s.Array.Array) {
		return t.writeValues(list, len(columns))
	}
	return list.Pieces(max(textBuffer/s.Type.Size, 1)).Each(func(r spill.Record) error {
		place := []int64{r.Major, r.Minor}
		for element := range slices.Chunk(r.Data, s.Type.Size) {
			if err := t.writeElement(place[:len(columns)], element); err != nil {
				return err
			}
			place[1]++
		}
		return nil
	})
}

func (t *table) writeValues(list *window.List, columns int) error {
	for {
		rank, _, err := list.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := list.Text()
		if err == nil {
			err = t.writeTexts(append([]string{fmt.Sprint(rank)}[:columns], text))
		}
		if err != nil {
			return err
		}
	}
}

func (t *table) writeHeader(s Selection, columns []string) error {
	columns = slices.Clone(columns)
	for _, l := range t.leaves {
		columns = append(columns, cmp.Or(l.Name(s.Type), string(s.Part), "value"))
	}
	return t.writeTexts(columns)
}

// writeTexts writes values as text, escaped so that they cannot act on a terminal or a spreadsheet.
func (t *table) writeTexts(texts []string) error {
	for i, text := range texts {
		if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
			texts[i] = strconv.Quote(text)
		} else if strings.IndexAny(text, "=+-@") == 0 {
			texts[i] = "'" + text
		}
	}
	return csv.NewWriter(t.out).WriteAll([][]string{texts})
}

func (t *table) writeElement(place []int64, element []byte) error {
	line := t.line[:0]
	for _, n := range place {
		line = append(strconv.AppendInt(line, n, 10), ',')
	}
	for _, l := range t.leaves {
		line = append(l.Append(line, element), ',')
	}
	line = append(line[:max(len(line)-1, 0)], '\n')
	t.line = line
	_, err := t.out.Write(line)
	return err
}
