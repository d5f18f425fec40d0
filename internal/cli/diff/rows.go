package diff

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/cli/spill"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/layout"
)

// A column is one integer in each row of a variable.
type column struct {
	*window.Array
	leaf window.Leaf
}

// rowIDs are the ids of a variable's rows in both checkpoints.
type rowIDs struct {
	name    string
	columns [2]column
}

// findIDs returns the ids of those of the named variables to which one of ids applies, and of
// several the last. A FIELD applies to the Rows that have it. A VARIABLE or VARIABLE.FIELD applies
// to the Rows of which each rank saved as many as of that variable. ROWS=ID applies to ROWS alone.
func findIDs(indexes [2]*window.Index, names, ids []string) (map[string]*rowIDs, error) {
	found := map[string]*rowIDs{}
	for _, id := range ids {
		used := false
		for _, name := range names {
			r := &rowIDs{name: strings.TrimPrefix(id, name+"=")}
			for i, x := range indexes {
				var err error
				if r.columns[i], err = findColumn(x, name, r.name); err != nil {
					return nil, err
				}
			}
			if r.name != "" && r.columns[0].Array != nil && r.columns[1].Array != nil {
				found[name], used = r, true
			}
		}
		if !used {
			return nil, errs.Mismatch("the id %q fits none of the Rows in both checkpoints; name an integer field of theirs, "+
				"or an integer VARIABLE or VARIABLE.FIELD that has as many rows on each rank", id)
		}
	}
	return found, nil
}

// findColumn returns the column that id names for a variable, or the zero column.
func findColumn(x *window.Index, variable, id string) (column, error) {
	rows := x.Array(variable, layout.PartData)
	if c := columnOf(rows, id); c.Array != nil || rows == nil || rows.Kind != layout.KindRows {
		return c, nil
	}
	for end := len(id); end > 0; end = strings.LastIndexAny(id[:end], ".[") {
		c := columnOf(x.Array(id[:end], layout.PartData), strings.TrimPrefix(id[end:], "."))
		if c.Array == nil || c.Len() != rows.Len() {
			continue
		}
		if alongside, err := sameParts(rows, c.Array, layout.PartEnds); alongside || err != nil {
			return c, err
		}
	}
	return column{}, nil
}

// columnOf returns an integer field of a, if a is Rows that have one of that name.
func columnOf(a *window.Array, field string) column {
	if a != nil && a.Kind == layout.KindRows {
		leaves := window.Leaves(a.Type)
		if i := slices.IndexFunc(leaves, func(l window.Leaf) bool { return integral(l) && l.Name(a.Type) == field }); i >= 0 {
			return column{a, leaves[i]}
		}
	}
	return column{}
}

// rows compares two Rows by their ids, as if they were Keyed.
func (t *tally) rows(a, b *window.Array, ids *rowIDs) error {
	t.ID = ids.name
	var sides [2]side
	for i, array := range []*window.Array{a, b} {
		sorter := spill.Sorter{Memory: sortMemory}
		defer sorter.Close()
		if err := addRows(&sorter, array, ids.columns[i]); err != nil {
			return err
		}
		sorted, err := sorter.Sort()
		if err != nil {
			return err
		}
		var last spill.Key
		begun := false
		sides[i].next = func() (spill.Record, error) {
			r, err := sorted()
			if err == nil && begun && r.Key == last {
				err = errs.Mismatch("%q cannot match the rows of %q: the id %d occurs twice in %c", ids.name, a.Name, r.Major, "AB"[i])
			}
			last, begun = r.Key, true
			return r, err
		}
	}
	return t.join(&sides[0], &sides[1])
}

// addRows gives a sorter each row of a under its id.
func addRows(sorter *spill.Sorter, a *window.Array, ids column) error {
	rows, err := a.Stream(layout.Whole(a.Shape))
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // only read
	row := make([]byte, a.Type.Size)
	id, nextID := row, func() error { return nil }
	if ids.Array != a {
		other, err := ids.Stream(layout.Whole(ids.Shape))
		if err != nil {
			return err
		}
		defer func() { _ = other.Close() }()
		id = make([]byte, ids.Type.Size)
		nextID = func() error {
			_, err := io.ReadFull(other, id)
			return err
		}
	}
	for range a.Len() {
		_, err := io.ReadFull(rows, row)
		if err := errors.Join(err, nextID()); err != nil {
			return err
		}
		if err := sorter.Add(spill.Record{Key: spill.Key{Major: int64(ids.leaf.Bits(id))}, Data: row}); err != nil {
			return err
		}
	}
	return nil
}
