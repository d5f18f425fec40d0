package spill

import (
	"cmp"
	"container/heap"
	"errors"
	"io"
	"slices"
	"unsafe"
)

// A Sorter is a stable external merge sort.
type Sorter struct {
	// Memory bounds the records that are held at once.
	Memory int

	entries []entry
	data    []byte
	largest int // the size of the largest record
	log     Log
	runs    []Span
}

type entry struct {
	Key
	from, to int32
}

// Add copies a record in.
func (s *Sorter) Add(r Record) error {
	s.entries = append(s.entries, entry{r.Key, int32(len(s.data)), int32(len(s.data) + len(r.Data))})
	s.data = append(s.data, r.Data...)
	s.largest = max(s.largest, len(r.Data))
	if len(s.data)+len(s.entries)*int(unsafe.Sizeof(entry{})) < s.Memory {
		return nil
	}
	return s.addRun(s.held())
}

// held hands over the records in memory, in order.
func (s *Sorter) held() Cursor {
	entries, data := s.entries, s.data
	s.entries, s.data = entries[:0], data[:0]
	slices.SortFunc(entries, func(a, b entry) int {
		if order := a.Compare(b.Key); order != 0 {
			return order
		}
		return int(cmp.Or(a.from-b.from, a.to-b.to))
	})
	return func() (Record, error) {
		if len(entries) == 0 {
			return Record{}, io.EOF
		}
		e := entries[0]
		entries = entries[1:]
		return Record{e.Key, data[e.from:e.to]}, nil
	}
}

func (s *Sorter) addRun(records Cursor) error {
	from := s.log.End()
	err := records.Each(s.log.Append)
	s.runs = append(s.runs, Span{from, s.log.End()})
	return err
}

// Sort ends the adding, and returns the records in order.
func (s *Sorter) Sort() (Cursor, error) {
	if s.runs == nil {
		return s.held(), nil
	}
	if err := s.addRun(s.held()); err != nil {
		return nil, err
	}
	s.entries, s.data = nil, nil
	for ways := max(2, s.Memory/(readBuffer+s.largest)); len(s.runs) > ways; {
		if err := s.lengthenRuns(ways); err != nil {
			return nil, err
		}
	}
	return merge(&s.log, s.runs)
}

func (s *Sorter) lengthenRuns(ways int) error {
	log, runs := s.log, s.runs
	defer log.Close()
	s.log, s.runs = Log{}, nil
	for group := range slices.Chunk(runs, ways) {
		records, err := merge(&log, group)
		if err == nil {
			err = s.addRun(records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close frees the sorter's file.
func (s *Sorter) Close() { s.log.Close() }

func merge(log *Log, runs []Span) (Cursor, error) {
	var h heads
	for i, run := range runs {
		next := log.Read(run)
		if r, err := next(); err == nil {
			h = append(h, &head{r, i, next})
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	heap.Init(&h)
	lent := false // whether the caller still has the first head's data
	return func() (_ Record, err error) {
		if lent {
			switch h[0].Record, err = h[0].next(); {
			case err == nil:
				heap.Fix(&h, 0)
			case errors.Is(err, io.EOF):
				heap.Pop(&h)
			default:
				return Record{}, err
			}
		}
		lent = len(h) > 0
		if !lent {
			return Record{}, io.EOF
		}
		return h[0].Record, nil
	}, nil
}

// A head is the first unread record of a run.
type head struct {
	Record
	run  int
	next Cursor
}

type heads []*head

func (h heads) Len() int           { return len(h) }
func (h heads) Less(i, j int) bool { return cmp.Or(h[i].Compare(h[j].Key), h[i].run-h[j].run) < 0 }
func (h heads) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *heads) Push(x any)        { *h = append(*h, x.(*head)) }

func (h *heads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
