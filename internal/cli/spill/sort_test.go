package spill

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func TestSortIsStableInAnyMemory(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 30000} {
		records := make([]Record, n)
		for i := range records {
			records[i] = Record{Key{random.Int64N(2000) - 1000, random.Int64N(3)}, bytes.Repeat(fmt.Append(nil, i), random.IntN(40))}
		}
		want := slices.SortedStableFunc(slices.Values(records), func(a, b Record) int { return a.Compare(b.Key) })
		for _, memory := range []int{20 << 10, 1 << 20, 1 << 30} {
			got, err := sortAll(records, memory)
			if err != nil || !slices.EqualFunc(got, want, func(a, b Record) bool { return a.Key == b.Key && bytes.Equal(a.Data, b.Data) }) {
				t.Errorf("%d records in %d bytes came out wrong: %v", n, memory, err)
			}
		}
	}
	if left, _ := os.ReadDir(os.TempDir()); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func sortAll(records []Record, memory int) (sorted []Record, _ error) {
	s := Sorter{Memory: memory}
	defer s.Close()
	for _, r := range records {
		if err := s.Add(r); err != nil {
			return nil, err
		}
	}
	next, err := s.Sort()
	if err != nil {
		return nil, err
	}
	err = next.Each(func(r Record) error {
		sorted = append(sorted, Record{r.Key, bytes.Clone(r.Data)})
		return nil
	})
	return sorted, err
}
