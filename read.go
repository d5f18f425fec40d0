package ckpt

import (
	"fmt"
	"reflect"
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

// A spanRule says which part of a list a rank reads.
type spanRule int

const (
	noSpan        spanRule = iota
	ownSpan                // what it saved, or the rank that it comes From
	ownOrEvenSpan          // that on the same number of ranks, or else an even share
)

// A load says how to read one Var.
type load struct {
	v      *Var
	stored *variable

	span spanRule
	// wants makes room for the span, if there is one, and returns what to read.
	wants func(span layout.Box) []fetch.Want
	// decode, if not nil, gets the bytes of a Value, or encoded once it is read.
	decode  func([]byte) error
	encoded []byte
	// keep saves the variable's contents, at the cost of size bytes, and returns
	// the function that puts them back.
	keep func() (undo func())
	size int

	// A Keyed reads the values of ids into one target, and Blocks into the room for each.
	ids  []int64
	into shuffle.Target
	room func(index, length int) shuffle.Target

	// Rows have a column and perhaps an owner. Those that have an owner or
	// followers are their own lead.
	column shuffle.Column
	owner  shuffle.Owner
	lead   *load
}

// exclusive reports whether a rank may pass the load's name only once.
func (l *load) exclusive() bool {
	return hasKeys(l.v.kind) || l.v.kind == layout.KindRows
}

// targetOf returns a target, still without memory, for reading a variable as goType.
func targetOf(goType reflect.Type, stored *variable) (shuffle.Target, error) {
	convert, err := elem.NewConverter(goType, stored.Type)
	return shuffle.Target{Size: int(goType.Size()), Convert: convert}, err
}

// holding returns t with the memory of a slice.
func holding(t shuffle.Target, slice reflect.Value) shuffle.Target {
	t.Data = memoryOf(slice)
	return t
}

// What any rank asks of each stored array, as the rows of a table.
const (
	asked     = iota
	partially // cells may be left unclaimed
	risky     // the next checkpoint might leave it as this one wrote it
	role      // its place among columns
	questions
)

// Read loads vars from the checkpoint. It may be called several times, and after
// [ErrMismatch] too. It is collective; ranks may pass different variables, except
// for [RowsBy] and columns that [Var.Follow].
func (c *Checkpoint) Read(vars ...Var) error {
	loads, err := c.loadsOf(vars)
	var absent []follower
	if err == nil {
		absent, err = linkColumns(vars, loads)
	}
	if err = c.enter(callRead, err); err == nil {
		err = c.read(loads)
	}
	if err == nil {
		c.zeroColumns(absent)
	}
	return c.leave(err)
}

func (c *Checkpoint) loadsOf(vars []Var) ([]*load, error) {
	loads := make([]*load, 0, len(vars))
	for i := range vars {
		v := &vars[i]
		if err := v.check(); err != nil {
			return nil, v.blame(err)
		}
		stored := c.variables[v.name]
		switch {
		case stored == nil && v.optional:
			continue
		case stored == nil:
			return nil, v.blame(c.errAbsent())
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

func (c *Checkpoint) read(loads []*load) error {
	table, err := c.survey(loads)
	if err != nil {
		return err
	}
	if err := c.protect(loads, table[risky]); err != nil {
		return err
	}
	// Ids come first: they may lie in a slice that this call restores too.
	if err := c.readShuffled(loads, table); err != nil {
		return err
	}
	loads = slices.DeleteFunc(loads, (*load).dealt)
	spans, err := c.readSpans(loads, table[asked])
	if err != nil {
		return err
	}
	values, wants := c.wantValues(table[asked])
	for i, l := range loads {
		if l.wants != nil {
			wants = append(wants, l.wants(spans[i])...)
		}
	}
	whole := make([]bool, len(c.manifest.Arrays))
	for i := range whole {
		whole[i] = table[asked][i] != 0 && table[partially][i] == 0 && table[role][i] == 0 && !hasKeys(c.manifest.Arrays[i].Kind)
	}
	if err := c.source.Read(wants, whole); err != nil {
		return err
	}
	return c.decode(loads, values)
}

// readShuffled reads the variables that go to ranks by id, by key or by owner.
func (c *Checkpoint) readShuffled(loads []*load, table [questions][]int64) error {
	byArray := map[int]*load{}
	for _, l := range loads {
		if l.exclusive() {
			byArray[l.stored.data] = l
		}
	}
	columns, err := c.columnsOf(byArray, table[role])
	if err != nil {
		return err
	}
	buffer, err := memory.Buffer(c.team, c.store.opts.Buffer)
	if err != nil {
		return err
	}
	r := shuffle.NewReader(c.team, c.source, buffer)
	defer r.Close()
	for i := range c.manifest.Arrays {
		if a := &c.manifest.Arrays[i]; table[asked][i] != 0 && hasKeys(a.Kind) {
			if err := readKeyed(r, c.variables[a.Name], byArray[i], table[partially][i] != 0); err != nil {
				return err
			}
		}
	}
	r.Close()
	return deal(r, columns)
}

// sourceMemory returns how much of a cap on memory is left for reading chunks,
// beside the buffers that shuffle them.
func sourceMemory(m *format.Manifest, buffer int64) int64 {
	if slices.ContainsFunc(m.Arrays, func(a layout.Array) bool { return hasKeys(a.Kind) || a.Kind == layout.KindRows }) {
		return buffer / 2
	}
	return buffer
}

func hasKeys(kind layout.Kind) bool { return kind == layout.KindKeyed || kind == layout.KindBlocks }

// survey returns what any rank asks of each stored array.
func (c *Checkpoint) survey(loads []*load) (table [questions][]int64, _ error) {
	n := len(c.manifest.Arrays)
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
	return table, c.team.Allreduce(answers, team.Max)
}

// readSpans returns, for each load, the part of its list that the caller reads.
func (c *Checkpoint) readSpans(loads []*load, asked []int64) ([]layout.Box, error) {
	bounds := make([][2]int64, len(loads))
	var wants []fetch.Want
	for i, l := range loads {
		ends, recorded := l.stored.parts[layout.PartEnds]
		switch {
		case l.span == noSpan:
		case l.span == ownSpan || recorded && l.stored.savers == l.stored.readers:
			rank := c.team.Rank()
			if l.v.from != nil {
				rank = *l.v.from
			}
			box := grid.Span(max(rank-1, 0), rank+1)
			wants = append(wants, fetch.Dense(bytesOf(bounds[i][2-box.Len():]), ends, box, 8))
		default:
			lo, hi := team.Share(l.stored.Len(), c.team.Size(), c.team.Rank())
			bounds[i] = [2]int64{int64(lo), int64(hi)}
		}
	}
	spans := make([]layout.Box, len(loads))
	if !c.anyAsked(asked, layout.KindRows, layout.KindLocal) {
		return spans, nil
	}
	if err := c.source.Read(wants, nil); err != nil {
		return nil, err
	}
	var err error
	for i, l := range loads {
		spans[i] = grid.Span(int(bounds[i][0]), int(bounds[i][1]))
		if l.span != noSpan && !spans[i].Within(l.stored.Shape) {
			err = errs.Corrupt("variable %q: a rank's share %v lies outside its %d elements", l.v.name, spans[i], l.stored.Len())
		}
	}
	return spans, team.Agree(c.team, err)
}

func (c *Checkpoint) anyAsked(asked []int64, kinds ...layout.Kind) bool {
	for i := range asked {
		if asked[i] != 0 && slices.Contains(kinds, c.manifest.Arrays[i].Kind) {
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

func (c *Checkpoint) wantValues(asked []int64) (valueBlock, []fetch.Want) {
	block := valueBlock{bounds: map[int][2]int{}}
	size := 0
	for i := range asked {
		if a := &c.manifest.Arrays[i]; asked[i] != 0 && a.Kind == layout.KindValue {
			block.bounds[i] = [2]int{size, size + a.Len()*a.Type.Size}
			size = block.bounds[i][1]
		}
	}
	if c.team.Rank() != 0 {
		return block, nil
	}
	block.data = make([]byte, size)
	var wants []fetch.Want
	for i, at := range block.bounds {
		a := &c.manifest.Arrays[i]
		wants = append(wants, fetch.Dense(block.data[at[0]:at[1]], i, layout.Whole(a.Shape), a.Type.Size))
	}
	return block, wants
}

// decode turns the bytes of Values and Locals into Go values.
func (c *Checkpoint) decode(loads []*load, values valueBlock) (err error) {
	if len(values.bounds) > 0 {
		if values.data, err = c.team.Bcast(values.data, 0); err != nil {
			return err
		}
	}
	for _, l := range loads {
		if at, ok := values.bounds[l.stored.data]; ok {
			l.encoded = values.data[at[0]:at[1]]
		}
		if l.decode != nil && err == nil {
			if err = l.decode(l.encoded); err != nil {
				err = l.v.blame(err)
			}
		}
	}
	return team.Agree(c.team, err)
}
