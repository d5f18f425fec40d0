package vars

import (
	"errors"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// Graph is all that each rank reaches from root, a pointer of Go. It is stored as a Local, and its
// large slices as Rows, so that all which serves those serves it too.
func Graph(name string, root any) Var { return Var{name: name, kind: layout.KindLocal, root: root} }

// addGraph makes the encoded graph of v the contribution, and returns those of its large slices.
func (c *contribution) addGraph(v *Var) (others []contribution, _ error) {
	e, lists, err := value.EncodeGraph(v.root)
	if err != nil {
		return nil, err
	}
	for _, l := range lists {
		rows := Var{name: v.name + l.Name, kind: layout.KindRows}
		data := contribution{Array: layout.Array{Name: rows.name, Kind: rows.kind, Type: l.Type}, blocks: l.Blocks, size: l.Type.Size}
		if err := data.checkList(); err != nil {
			return nil, err
		}
		others = append(others, data, endsOf(&rows))
	}
	return others, c.addEncoded(e)
}

// readGraphs decodes each Graph, whose bytes have arrived, and then reads its large slices into the
// memory that it has given them. It is collective.
func (r *Reader) readGraphs(loads []*load, d demand) (err error) {
	if !slices.ContainsFunc(r.askedFor(d), func(a *layout.Array) bool { return a.Form == format.GraphForm }) {
		return nil
	}
	graphs := slices.DeleteFunc(slices.Clone(loads), func(l *load) bool { return l.v.root == nil })
	parts := make([][]savedPart, len(graphs))
	for i, l := range graphs {
		parts[i] = r.slicesOf(l)
	}
	if err := r.locate(slices.Concat(parts...)); err != nil {
		return err
	}
	var wants []fetch.Want
	for i := 0; i < len(graphs) && err == nil; i++ {
		wants, err = graphs[i].decodeGraph(wants, parts[i])
	}
	if err = team.Agree(r.Team, err); err == nil {
		err = r.Source.Read(wants, nil)
	}
	for i := len(graphs) - 1; i >= 0 && err != nil; i-- {
		graphs[i].undoGraph()
	}
	return err
}

func (r *Reader) askedFor(d demand) (arrays []*layout.Array) {
	for i := range d.asked {
		if d.asked[i] != 0 {
			arrays = append(arrays, &r.Manifest.Arrays[i])
		}
	}
	return arrays
}

// slicesOf returns the old rank's part of each variable that holds large slices of a graph.
func (r *Reader) slicesOf(l *load) (parts []savedPart) {
	rank := r.Team.Rank()
	if l.v.from != nil {
		rank = *l.v.from
	}
	for i := range r.Manifest.Arrays {
		if a := &r.Manifest.Arrays[i]; a.Part == layout.PartEnds && format.HoldsSlicesOf(a, l.stored.Array) && r.stored[a.Name] != nil {
			parts = append(parts, savedPart{r.stored[a.Name], rank, new(layout.Box)})
		}
	}
	return parts
}

// decodeGraph sets the graph, and appends the wants of its large slices.
func (l *load) decodeGraph(wants []fetch.Want, parts []savedPart) ([]fetch.Want, error) {
	lists, byName := map[string]value.StoredList{}, map[string]savedPart{}
	for _, p := range parts {
		name := p.list.Name[len(l.v.name):]
		lists[name], byName[name] = value.StoredList{Type: p.list.Type, Len: p.span.Len()}, p
	}
	holes, undo, err := value.DecodeGraph(l.v.root, l.encoded, lists, !l.undoable)
	if errors.Is(err, value.ErrMalformed) {
		err = errs.Corrupt("%w", err)
	}
	l.encoded, l.undo = nil, undo
	for _, h := range holes {
		p, target := byName[h.List], shuffle.Target{Data: h.Data, Size: h.Size, Convert: h.Convert}
		wants = append(wants, target.Want(p.list.list(), p.span.Offset[0]+h.First))
	}
	return wants, l.v.blame(err)
}

// backUpGraph copies nothing: it has the read put large slices into new memory.
func (l *load) backUpGraph() (undo func() error, _ error) {
	l.undoable = true
	return func() error {
		l.undoGraph()
		return nil
	}, nil
}

func (l *load) undoGraph() {
	if l.undo != nil {
		l.undo()
		l.undo = nil
	}
}
