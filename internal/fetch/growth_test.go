package fetch_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/testing/simteam"
	"github.com/ckpt-go/ckpt/layout"
)

// lines returns the n rows of a square array for axis 0, and its n columns for axis 1.
func lines(n, axis int) []fetch.Want {
	boxes := make([]fetch.Want, n)
	for i := range boxes {
		boxes[i].Box = layout.Whole([]int{n, n})
		boxes[i].Box.Offset[axis], boxes[i].Box.Size[axis] = i, 1
	}
	return boxes
}

func savedByRows(t testing.TB, n int) *fixture {
	return newFixture(t, seeded(1), []layout.Array{arrayOf(n, n)}, lines(n, 0), 2)
}

// readByColumns checks a read of all columns, and returns the bytes that it has allocated.
func readByColumns(t testing.TB, f *fixture) uint64 {
	shape := f.manifest.Arrays[0].Shape
	wants := lines(shape[0], 1)
	for i, w := range wants {
		wants[i] = fetch.Dense(make([]byte, 8*w.Box.Len()), 0, w.Box, 8)
	}
	reader, err := fetch.NewReader(team.Solo, f.source(f), 0)
	check(t, err)
	check(t, reader.Verify()) // which allocates the buffers
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	check(t, reader.Read(wants, []bool{true}))
	runtime.ReadMemStats(&after)
	for _, w := range wants {
		if string(w.Into.Data) != string(cellsOf(0, shape, w.Box)) {
			t.Fatalf("box %v has the wrong elements", w.Box)
		}
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestRowsAsColumnsTakeNoMemoryForEachPiece(t *testing.T) {
	const n = 500
	if bytes := readByColumns(t, savedByRows(t, n)); bytes > 40*n*n {
		t.Errorf("reading %d rows as columns allocates %d bytes for each piece", n, bytes/n/n)
	}
}

func TestRowsAsColumnsOnManyRanks(t *testing.T) {
	const n, ranks = 150, 5
	f := savedByRows(t, n)
	read := func(columns []fetch.Want) error {
		dealt := deal(seeded(2), columns, ranks)
		return onAll(t, ranks, 1, func(r *simteam.Rank) error { return f.read(r, f.source(f), 0, dealt[r.ID], []bool{true}) })
	}
	columns := lines(n, 1)
	check(t, read(columns))
	columns[70].Box.Size[0]-- // which leaves a hole in the last row only
	if err := read(columns); !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), "[149:150, 70:71]") {
		t.Errorf("got %v, want an error that names the cell", err)
	}
}

func TestSearchForHolesAmongDealtColumnsTakesLittleMemory(t *testing.T) {
	const n = 2000
	var dealt [2][]layout.Box
	for i, w := range lines(n, 1) {
		dealt[i%2] = append(dealt[i%2], w.Box)
	}
	covers := slices.Concat(dealt[:]...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, found := grid.Hole(layout.Whole([]int{n, n}), covers)
	runtime.ReadMemStats(&after)
	if bytes := (after.TotalAlloc - before.TotalAlloc) / n; found || bytes > 1000 {
		t.Errorf("the search allocates %d bytes for each column; a hole was found: %v", bytes, found)
	}
}
