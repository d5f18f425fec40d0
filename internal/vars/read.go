package vars

import (
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/memory"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// What any rank asks of each stored array, as the rows of a table.
const (
	asked     = iota
	partially // cells may be left unclaimed
	risky     // the next checkpoint might leave it as this one wrote it
	role      // its place among columns
	questions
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
	if err := r.read(loads); err != nil {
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
	return r.leave(team.Agree(r.team, err))
}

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
		}
		l, err := v.state.load(v, stored)
		if err != nil {
			return nil, v.blame(err)
		}
		l.v, l.stored = v, stored
		loads = append(loads, l)
	}
	return loads, nil
}

func (r *Reader) read(loads []*load) error {
	table, err := r.survey(loads)
	if err != nil {
		return err
	}
	if err := r.prepareUndo(loads, table[risky]); err != nil {
		return err
	}
	// Ids come first: they may lie in a slice that this call restores too.
	if err := r.readShuffled(loads, table); err != nil {
		return err
	}
	loads = slices.DeleteFunc(slices.Clone(loads), (*load).dealt)
	spans, err := r.readSpans(loads, table[asked])
	if err != nil {
		return err
	}
	values, wants := r.wantValues(table[asked])
	for i, l := range loads {
		if l.wants != nil {
			wants = append(wants, l.wants(spans[i])...)
		}
	}
	whole := make([]bool, len(r.manifest.Arrays))
	for i := range whole {
		whole[i] = table[asked][i] != 0 && table[partially][i] == 0 && table[role][i] == 0 && !hasKeys(r.manifest.Arrays[i].Kind)
	}
	if err := r.source.Read(wants, whole); err != nil {
		return err
	}
	return r.spreadValues(loads, values)
}

// readShuffled reads the variables that go to ranks by id, by key or by owner.
func (r *Reader) readShuffled(loads []*load, table [questions][]int64) error {
	byArray := map[int]*load{}
	for _, l := range loads {
		if l.exclusive() {
			byArray[l.stored.data] = l
		}
	}
	columns, err := r.columnsOf(byArray, table[role])
	if err != nil {
		return err
	}
	buffer, err := memory.Buffer(r.team, r.buffer)
	if err != nil {
		return err
	}
	shuffler := shuffle.NewReader(r.team, r.source, buffer)
	defer shuffler.Close()
	for i := range r.manifest.Arrays {
		if a := &r.manifest.Arrays[i]; table[asked][i] != 0 && hasKeys(a.Kind) {
			if err := readKeyed(shuffler, r.stored[a.Name], byArray[i], table[partially][i] != 0); err != nil {
				return err
			}
		}
	}
	shuffler.Close()
	return deal(shuffler, columns)
}

// SourceMemory returns how much of a cap on memory is left for reading chunks,
// beside the buffers that shuffle them.
func SourceMemory(m *format.Manifest, buffer int64) int64 {
	if slices.ContainsFunc(m.Arrays, func(a layout.Array) bool { return hasKeys(a.Kind) || a.Kind == layout.KindRows }) {
		return buffer / 2
	}
	return buffer
}

// survey returns what any rank asks of each stored array.
func (r *Reader) survey(loads []*load) (table [questions][]int64, _ error) {
	n := len(r.manifest.Arrays)
	answers := make([]int64, questions*n)
	for q := range table {
		table[q] = answers[q*n:][:n]
	}
	for _, l := range loads {
		v := l.v
		table[role][l.stored.data] = l.role()
		for q, yes := range [questions]bool{asked: true, partially: v.partial || v.from != nil, risky: v.optional || v.sparse} {
			if yes {
				table[q][l.stored.data] = 1
			}
		}
	}
	return table, r.team.Allreduce(answers, team.Max)
}

// readSpans returns, for each load, the part of its list that the caller reads.
func (r *Reader) readSpans(loads []*load, asked []int64) ([]layout.Box, error) {
	bounds := make([][2]int64, len(loads))
	var wants []fetch.Want
	for i, l := range loads {
		ends, recorded := l.stored.companions[layout.PartEnds]
		switch {
		case l.span == noSpan:
		case l.span == ownSpan || recorded && l.stored.savers == l.stored.readers:
			rank := r.team.Rank()
			if l.v.from != nil {
				rank = *l.v.from
			}
			wants = append(wants, wantBounds(&bounds[i], ends, rank))
		default:
			lo, hi := team.Share(l.stored.Len(), r.team.Size(), r.team.Rank())
			bounds[i] = [2]int64{int64(lo), int64(hi)}
		}
	}
	spans := make([]layout.Box, len(loads))
	if !r.anyAsked(asked, layout.KindRows, layout.KindLocal) {
		return spans, nil
	}
	if err := r.source.Read(wants, nil); err != nil {
		return nil, err
	}
	var err error
	for i, l := range loads {
		spans[i] = grid.Span(int(bounds[i][0]), int(bounds[i][1]))
		if l.span != noSpan && !spans[i].Within(l.stored.Shape) {
			err = errs.Corrupt("variable %q: a rank's part %v lies outside its %d elements", l.v.name, spans[i], l.stored.Len())
		}
	}
	return spans, team.Agree(r.team, err)
}

// wantBounds asks for where the part of an old rank starts and ends, from the array
// of all ends. The start of rank 0 is not stored, and is left as it is.
func wantBounds(bounds *[2]int64, ends, rank int) fetch.Want {
	box := grid.Span(max(rank-1, 0), rank+1)
	return fetch.Dense(int64Bytes(bounds[2-box.Len():]), ends, box, 8)
}

func (r *Reader) anyAsked(asked []int64, kinds ...layout.Kind) bool {
	for i := range asked {
		if asked[i] != 0 && slices.Contains(kinds, r.manifest.Arrays[i].Kind) {
			return true
		}
	}
	return false
}

// A valueBlock holds the Values that any rank asks for. Rank 0 reads and
// broadcasts it, which scales where sending it to each rank would not.
type valueBlock struct {
	data   []byte
	bounds map[int][2]int // by array
}

func (r *Reader) wantValues(asked []int64) (valueBlock, []fetch.Want) {
	block := valueBlock{bounds: map[int][2]int{}}
	size := 0
	for i := range asked {
		if a := &r.manifest.Arrays[i]; asked[i] != 0 && a.Kind == layout.KindValue {
			block.bounds[i] = [2]int{size, size + a.Len()*a.Type.Size}
			size = block.bounds[i][1]
		}
	}
	if r.team.Rank() != 0 {
		return block, nil
	}
	block.data = make([]byte, size)
	var wants []fetch.Want
	for i, at := range block.bounds {
		a := &r.manifest.Arrays[i]
		wants = append(wants, fetch.Dense(block.data[at[0]:at[1]], i, layout.Whole(a.Shape), a.Type.Size))
	}
	return block, wants
}

// spreadValues gives the load of each Value its encoded bytes. It is collective.
func (r *Reader) spreadValues(loads []*load, values valueBlock) error {
	if len(values.bounds) == 0 {
		return nil
	}
	data, err := r.team.Bcast(values.data, 0)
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
