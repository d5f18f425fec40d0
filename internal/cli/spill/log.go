// Package spill keeps and sorts more records than fit in memory. Its temporary
// files have no name, so they go with the process.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	logMemory  = 1 << 20
	readBuffer = 64 << 10
)

// A Key orders records.
type Key struct{ Major, Minor int64 }

// Compare orders by Major, then by Minor.
func (k Key) Compare(other Key) int {
	if k.Major != other.Major {
		return cmp.Compare(k.Major, other.Major)
	}
	return cmp.Compare(k.Minor, other.Minor)
}

// A Record is some bytes under a key.
type Record struct {
	Key
	Data []byte
}

// A Cursor returns the next record, whose data is valid until the next call, or io.EOF.
type Cursor func() (Record, error)

// Each calls visit with the remaining records.
func (next Cursor) Each(visit func(Record) error) error {
	for {
		r, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
}

// TempFile returns a file without a name.
func TempFile() (*os.File, error) {
	f, err := os.CreateTemp("", "ckpt-*")
	if err != nil {
		return nil, fmt.Errorf("no temporary file; set TMPDIR: %w", err)
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// A Log is a series of records that moves to a file once it is large. The zero
// Log is empty.
type Log struct {
	file    *os.File
	flushed int64
	tail    []byte
}

// A Span is the records between two values of [Log.End].
type Span struct{ From, To int64 }

// End returns the position of the next record.
func (l *Log) End() int64 { return l.flushed + int64(len(l.tail)) }

// Append adds a record.
func (l *Log) Append(r Record) (err error) {
	for _, n := range [...]int64{r.Major, r.Minor, int64(len(r.Data))} {
		l.tail = binary.AppendVarint(l.tail, n)
	}
	l.tail = append(l.tail, r.Data...)
	if len(l.tail) < logMemory {
		return nil
	}
	if l.file == nil {
		if l.file, err = TempFile(); err != nil {
			return err
		}
	}
	if _, err := l.file.Write(l.tail); err != nil {
		return fmt.Errorf("no room to sort; set TMPDIR: %w", err)
	}
	l.flushed, l.tail = l.End(), l.tail[:0]
	return nil
}

// Read returns the records of a span. The cursor is valid until the next Append.
func (l *Log) Read(s Span) Cursor {
	split := min(max(s.From, l.flushed), s.To)
	in := bufio.NewReaderSize(io.MultiReader(
		io.NewSectionReader(l.file, s.From, split-s.From),
		bytes.NewReader(l.tail[max(split-l.flushed, 0):max(s.To-l.flushed, 0)]),
	), int(min(s.To-s.From, readBuffer)))
	var data []byte
	return func() (_ Record, err error) {
		var head [3]int64
		for i := range head {
			if head[i], err = binary.ReadVarint(in); err != nil {
				return Record{}, err
			}
		}
		data = slices.Grow(data[:0], int(head[2]))[:head[2]]
		_, err = io.ReadFull(in, data)
		return Record{Key{head[0], head[1]}, data}, err
	}
}

// Close empties the log.
func (l *Log) Close() {
	if l.file != nil {
		_ = l.file.Close() // its contents are of no further use
	}
	*l = Log{}
}
