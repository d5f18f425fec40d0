package vars

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// Read loads variables from the checkpoint. It may be called several times, and
// after ErrMismatch too. It is collective; ranks may pass different variables,
// except for Rows that have an owner, a lead or followers.
func (r *Reader) Read(list []Var) error {
	loads, err := r.loadsOf(list)
	var absent []follower
	if err == nil {
		absent, err = linkColumns(list, loads)
	}
	if err := r.enter(callRead, err); err != nil {
		return r.leave(err)
	}
	d, err := r.gatherDemand(loads)
	if err == nil {
		err = r.read(loads, d)
	}
	if err != nil {
		return r.leave(err)
	}
	for _, l := range loads {
		if err == nil {
			err = l.finish()
		}
	}
	for _, f := range absent {
		if err == nil {
			err = r.zeroColumn(f)
		}
	}
	if err := team.Agree(r.Team, err); err != nil {
		return r.leave(err)
	}
	if err := r.readGraphs(loads, d); err != nil {
		return r.leave(err)
	}
	r.noteOutputs(list)
	return nil
}

// loadsOf plans the reading of each variable that the checkpoint has. It is local.
func (r *Reader) loadsOf(list []Var) ([]*load, error) {
	loads := make([]*load, 0, len(list))
	for i := range list {
		v := &list[i]
		if err := v.check(); err != nil {
			return nil, v.blame(err)
		}
		stored := r.stored[v.name]
		switch {
		case stored == nil && v.optional:
			continue
		case stored == nil:
			return nil, v.blame(r.errAbsent())
		case stored.Kind != v.kind:
			return nil, v.blame(fmt.Errorf("saved as %v, not as %s", stored.Array, v.kind))
		case v.err != nil:
			return nil, v.blame(v.err)
		}
		l, err := newLoad(v, stored)
		if err != nil {
			return nil, v.blame(err)
		}
		loads = append(loads, l)
	}
	return loads, nil
}

// read brings the bytes of all loads to the caller. It is collective.
func (r *Reader) read(loads []*load, d demand) error {
	if err := r.prepareUndo(loads, d.mayRemain); err != nil {
		return err
	}
	// Ids come first: they may lie in a slice that this call restores too.
	if err := r.readShuffled(loads, d); err != nil {
		return err
	}
	loads = slices.DeleteFunc(slices.Clone(loads), (*load).owned)
	spans, err := r.spansOf(loads, d.asked)
	if err != nil {
		return err
	}
	values, wants := r.wantValues(d.asked)
	for i, l := range loads {
		wants = l.appendWant(wants, spans[i])
	}
	whole := make([]bool, len(r.Manifest.Arrays)) // the arrays of which the wants must leave out no cell
	for i := range whole {
		whole[i] = d.asked[i] != 0 && d.partial[i] == 0 && d.role[i] == 0 && !hasKeys(r.Manifest.Arrays[i].Kind)
	}
	if err := r.Source.Read(wants, whole); err != nil {
		return err
	}
	return r.spreadValues(loads, values)
}

// A demand says what the ranks together ask of each stored array. Each slice has
// the largest answer of any rank, by the array's number.
type demand struct {
	asked     []int64 // 1 if the array is read
	partial   []int64 // 1 if some of its cells may be left unread
	mayRemain []int64 // 1 if an older checkpoint might not overwrite what is read of it
	role      []int64 // as in load.role
}

// gatherDemand combines the loads of all ranks. It is collective.
func (r *Reader) gatherDemand(loads []*load) (demand, error) {
	n := len(r.Manifest.Arrays)
	all := make([]int64, 4*n)
	d := demand{all[:n], all[n : 2*n], all[2*n : 3*n], all[3*n:]}
	for _, l := range loads {
		i := l.stored.data
		d.asked[i], d.role[i] = 1, l.role()
		if l.v.partial || l.v.from != nil {
			d.partial[i] = 1
		}
		if l.v.optional || l.v.sparse {
			d.mayRemain[i] = 1
		}
	}
	return d, r.Team.Allreduce(all, team.Max)
}

// readShuffled reads the variables that go to ranks by id, by key or by owner. It
// is collective.
func (r *Reader) readShuffled(loads []*load, d demand) error {
	byArray := map[int]*load{}
	for _, l := range loads {
		if l.exclusive() {
			byArray[l.stored.data] = l
		}
	}
	columns, err := r.columnsOf(byArray, d.role)
	if err != nil {
		return err
	}
	buffer, err := memory.Buffer(r.Team, r.Buffer)
	if err != nil {
		return err
	}
	shuffler := shuffle.NewReader(r.Team, r.Source, buffer)
	defer shuffler.Close()
	if err := r.readKeyed(shuffler, byArray, d); err != nil {
		return err
	}
	shuffler.Close()
	return readOwned(shuffler, columns)
}

// SourceMemory returns how much of the memory cap the reader of chunks may use. If the checkpoint
// has variables that move between ranks by id, key or owner, half is kept for that.
func SourceMemory(m *format.Manifest, buffer int64) int64 {
	if slices.ContainsFunc(m.Arrays, func(a layout.Array) bool { return hasKeys(a.Kind) || a.Kind == layout.KindRows }) {
		return buffer / 2
	}
	return buffer
}

// spansOf returns the range of its stored list that each load of Rows or a Local
// reads. That is what an old rank saved or, for Rows on another number of ranks, an
// even part. It is collective.
func (r *Reader) spansOf(loads []*load, asked []int64) ([]layout.Box, error) {
	spans := make([]layout.Box, len(loads))
	var parts []savedPart
	for i, l := range loads {
		_, recorded := l.stored.companions[layout.PartEnds] // an imported dataset has no ends
		switch {
		case !hasEnds(l.v.kind):
		case l.v.from != nil:
			parts = append(parts, savedPart{l.stored, *l.v.from, &spans[i]})
		case recorded && l.stored.savers == l.stored.readers:
			parts = append(parts, savedPart{l.stored, r.Team.Rank(), &spans[i]})
		default:
			spans[i] = grid.Span(team.Part(l.stored.Len(), r.Team.Size(), r.Team.Rank()))
		}
	}
	for i := range asked {
		if asked[i] != 0 && hasEnds(r.Manifest.Arrays[i].Kind) {
			return spans, r.locate(parts)
		}
	}
	return spans, nil
}

func hasEnds(kind layout.Kind) bool { return kind == layout.KindRows || kind == layout.KindLocal }

// A savedPart is what one old rank saved of a list that has ends.
type savedPart struct {
	list *storedVar
	rank int
	span *layout.Box // where locate puts the part's range in the list
}

// locate reads where some parts start and end. It is collective.
func (r *Reader) locate(parts []savedPart) error {
	bounds, wants := make([][2]int64, len(parts)), make([]fetch.Want, len(parts))
	for i, p := range parts {
		ends := grid.Span(max(p.rank-1, 0), p.rank+1) // rank 0 starts at 0, which is not stored
		wants[i] = fetch.Dense(elem.Bytes(bounds[i][2-ends.Len():]), p.list.companions[layout.PartEnds], ends, 8)
	}
	if err := r.Source.Read(wants, nil); err != nil {
		return err
	}
	var err error
	for i, p := range parts {
		*p.span = grid.Span(int(bounds[i][0]), int(bounds[i][1]))
		if !p.span.Within(p.list.Shape) {
			err = errs.Corrupt("variable %q: the part %v of rank %d lies outside its %d elements", p.list.Name, *p.span, p.rank, p.list.Len())
		}
	}
	return team.Agree(r.Team, err)
}

// A valueBlock holds the Values that any rank asks for. Rank 0 reads and
// broadcasts it, which scales where sending it to each rank would not.
type valueBlock struct {
	data   []byte
	bounds map[int][2]int // by array
}

// wantValues lays out the block of Values. On rank 0 it also returns the wants that fill it.
func (r *Reader) wantValues(asked []int64) (valueBlock, []fetch.Want) {
	block := valueBlock{bounds: map[int][2]int{}}
	size := 0
	for i := range asked {
		if a := &r.Manifest.Arrays[i]; asked[i] != 0 && a.Kind == layout.KindValue {
			block.bounds[i] = [2]int{size, size + a.Len()*a.Type.Size}
			size = block.bounds[i][1]
		}
	}
	if r.Team.Rank() != 0 {
		return block, nil
	}
	block.data = make([]byte, size)
	var wants []fetch.Want
	for i, at := range block.bounds {
		a := &r.Manifest.Arrays[i]
		wants = append(wants, fetch.Dense(block.data[at[0]:at[1]], i, layout.Whole(a.Shape), a.Type.Size))
	}
	return block, wants
}

// spreadValues gives the load of each Value its encoded bytes. It is collective.
func (r *Reader) spreadValues(loads []*load, values valueBlock) error {
	if len(values.bounds) == 0 {
		return nil
	}
	data, err := r.Team.Bcast(values.data, 0)
	if err != nil {
		return err
	}
	for _, l := range loads {
		if at, ok := values.bounds[l.stored.data]; ok {
			l.encoded = data[at[0]:at[1]]
		}
	}
	return nil
}
