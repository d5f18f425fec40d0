package vars

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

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

// checkGraphNames refuses a variable that would pass for the large slices of a graph.
func checkGraphNames(list []Var) error {
	for g := range list {
		for i := 0; list[g].root != nil && i < len(list); i++ {
			if strings.HasPrefix(list[i].name, list[g].name+"[]") {
				return list[i].blame(fmt.Errorf("names that begin with %q belong to the graph %q", list[g].name+"[]", list[g].name))
			}
		}
	}
	return nil
}

// readGraphs decodes each Graph, whose bytes have arrived, and then reads its large slices into the
// memory that it has given them. It follows all other variables, which may lie in skipped fields that
// it carries over to new objects. It is collective.
func (r *Reader) readGraphs(loads []*load, d demand) (err error) {
	if !slices.ContainsFunc(r.askedFor(d), func(a *layout.Array) bool { return a.Form == format.GraphForm }) {
		return nil
	}
	var graphs []*graphLoad
	var parts []savedPart
	for _, l := range loads {
		if l.v.root != nil {
			g := &graphLoad{load: l, parts: r.slicesOf(l), undo: func() {}}
			graphs, parts = append(graphs, g), append(parts, g.parts...)
		}
	}
	if err := r.locate(parts); err != nil {
		return err
	}
	undo := func() error {
		for _, g := range slices.Backward(graphs) {
			g.undo()
		}
		return nil
	}
	if err := r.fillGraphs(graphs); err != nil {
		return cmp.Or(undo(), err)
	}
	// Even if an older checkpoint has the graph, that must find the old objects with their skipped fields.
	r.fallback.undos = append(r.fallback.undos, undo)
	return nil
}

// A graphLoad is the load of a Graph.
type graphLoad struct {
	*load
	parts []savedPart // of its large slices
	holes []value.Hole
	undo  func()
}

func (r *Reader) fillGraphs(graphs []*graphLoad) (err error) {
	var wants []fetch.Want
	for i := 0; i < len(graphs) && err == nil; i++ {
		wants, err = graphs[i].decode(wants, r.claims)
	}
	if err := team.Agree(r.Team, err); err != nil {
		return err
	}
	if err := r.Source.Read(wants, nil); err != nil {
		return err
	}
	for _, g := range graphs {
		for _, h := range g.holes {
			if h.Finish != nil && err == nil {
				err = g.v.blame(h.Finish())
			}
		}
	}
	return team.Agree(r.Team, err)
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

// decode sets the graph, and appends the wants of its large slices.
func (g *graphLoad) decode(wants []fetch.Want, claims value.Claims) ([]fetch.Want, error) {
	lists, byName := map[string]value.StoredList{}, map[string]savedPart{}
	for _, p := range g.parts {
		name := p.list.Name[len(g.v.name):]
		lists[name], byName[name] = value.StoredList{Type: p.list.Type, Len: p.span.Len()}, p
	}
	holes, undo, err := value.DecodeGraph(g.v.root, g.encoded, lists, claims)
	if errors.Is(err, value.ErrMalformed) {
		err = errs.Corrupt("%w", err)
	}
	if err != nil {
		return nil, g.v.blame(err)
	}
	g.encoded, g.holes, g.undo = nil, holes, undo
	for _, h := range holes {
		preferHugePages(h.Data)
		p, target := byName[h.List], shuffle.Target{Data: h.Data, Size: h.Size, Convert: h.Convert}
		wants = append(wants, target.Want(p.list.list(), p.span.Offset[0]+h.First))
	}
	return wants, nil
}

// preferHugePages spares new memory most of its page faults, which take as long as reading into it.
func preferHugePages(memory []byte) {
	const hugePage = 2 << 20
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % hugePage)
	if whole := (len(memory) - skip) / hugePage * hugePage; whole >= 4*hugePage {
		_ = unix.Madvise(memory[skip:][:whole], unix.MADV_HUGEPAGE) // Small pages are only slower.
	}
}
