package drill

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ckpt-go/ckpt/internal/cli/diff"
	"github.com/ckpt-go/ckpt/internal/cli/window"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// A pair is the reference's checkpoint of a step and another run's, with the variables in which they differ.
type pair struct {
	a, b      *fetch.Source
	different []diff.Result
}

// compareAll compares a launch's checkpoints with the reference's, up to the first that differs.
func (d *drill) compareAll(ctx context.Context, l *launch) error {
	for _, c := range l.saved {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		// What a program saves as it stops is judged by the restart from it.
		if !slices.Contains(d.ref.steps, c.step) || l.Ending == Stopped && c.step == *l.Saved {
			continue
		}
		p, err := d.compareStep(l.run, c)
		if err != nil {
			return err
		}
		if len(p.different) > 0 {
			return d.parting(l, p)
		}
		if l.from == nil {
			l.common++
		} else if l.Restored != nil && c.step > *l.from { // Saving what it has just restored proves nothing.
			l.common++
			d.report.Compared++
		}
	}
	return nil
}

// compareStep compares a checkpoint with the reference's of its step. If there are several, any may match.
func (d *drill) compareStep(r *run, c checkpoint) (p pair, err error) {
	if p.b, err = r.checkpoint(c).Open(); err != nil {
		return p, err
	}
	for _, own := range d.ref.saved {
		if own.step != c.step {
			continue
		}
		if p.a, err = d.ref.run.checkpoint(own).Open(); err != nil {
			return p, err
		}
		if p.different, err = d.compare(p.a, p.b, r.moved != 0); err != nil || len(p.different) == 0 {
			break
		}
	}
	return p, err
}

// compare returns the variables that differ. Moved says that b's run has been on another number of ranks.
func (d *drill) compare(a, b *fetch.Source, moved bool) (different []diff.Result, _ error) {
	var names, private []string
	arrays := slices.Concat(a.Manifest.Arrays, b.Manifest.Arrays)
	owners := format.Owners(arrays)
	for _, array := range arrays {
		switch {
		case array.Part != layout.PartData || slices.Contains(d.Ignore, array.Name) || owners[array.Name] != nil: // Its graph brings it in.
		case moved && perRank(&array):
			private = append(private, array.Name)
		default:
			names = append(names, array.Name)
		}
	}
	slices.Sort(private)
	if len(private) > 0 {
		d.note("On other numbers of ranks, what belongs to each rank was not compared: %s.", list(slices.Compact(private)))
	}
	if len(names) == 0 {
		return nil, found(Unsuitable, "no variable of step %d is left to compare", a.Manifest.Step).
			advise("--ignore leaves out variables, and " + RanksMark + " leaves out those that belong to each rank.")
	}
	results, err := diff.Compare(a, b, names, d.IDs, d.Tolerance)
	if err != nil {
		return nil, err
	}
	for _, r := range results {
		if r.Status != diff.Different || slices.Contains(d.Ignore, r.Name) {
			continue
		}
		if unkeyedRows(a, r) {
			if same, err := sameRows(a, b, r.Name); err != nil {
				return nil, err
			} else if same {
				d.note("The rows of %s were the same, but in another order.", r.Name)
				continue
			}
		}
		different = append(different, r)
	}
	return different, nil
}

// scrName is the variable by which the layer for SCR names its datasets.
const scrName = "scr.name"

// checkVariables makes sure that the reference has the variables that the user has named, and notes
// whether it was written through SCR.
func (d *drill) checkVariables() error {
	last, err := d.ref.run.checkpoint(d.ref.saved[len(d.ref.saved)-1]).Open()
	if err != nil {
		return err
	}
	d.ref.counted = variable(last, scrName) != nil
	for _, name := range d.Ignore {
		if variable(last, name) == nil {
			return errs.Mismatch("--ignore %s: the program's last checkpoint holds no such variable", name)
		}
	}
	return nil
}

// checkChange makes sure that the agreement means something. Checkpoints of memory that the program
// no longer uses, or of a field that has become NaN, agree whatever a restart has lost.
func (d *drill) checkChange(context.Context) error {
	first, errFirst := d.ref.run.checkpoint(d.ref.saved[0]).Open()
	last, errLast := d.ref.run.checkpoint(d.ref.saved[len(d.ref.saved)-1]).Open()
	if err := errors.Join(errFirst, errLast); err != nil {
		return err
	}
	var names, constant []string
	owners := format.Owners(last.Manifest.Arrays)
	for _, a := range last.Manifest.Arrays {
		// Values are often parameters, and a time that advances says nothing about the fields.
		if a.Part == layout.PartData && a.Len() > 0 && (a.Form == "" || a.Form == format.GraphForm) &&
			a.Name != format.FilesListing && !slices.Contains(d.Ignore, a.Name) && owners[a.Name] == nil {
			names = append(names, a.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	results, err := diff.Compare(first, last, names, nil, diff.Tolerance{})
	results = slices.DeleteFunc(results, func(r diff.Result) bool { return slices.Contains(d.Ignore, r.Name) })
	for _, r := range results {
		if r.Status == diff.Equal {
			constant = append(constant, r.Name)
		}
	}
	const advice = "Build the variables afresh for each call, and make sure that the results are not NaN."
	steps := fmt.Sprintf("from step %d to step %d", first.Manifest.Step, last.Manifest.Step)
	if err == nil && len(constant) == len(results) {
		return found(NeverChanges, "restarts changed nothing, but neither did the program, %s, in %s", steps, list(constant)).
			advise(advice + " If they are meant to be constant, name them with --ignore.")
	}
	if len(constant) > 0 {
		d.note("These variables did not change %s: %s. If they should: %s", steps, list(constant), advice)
	}
	return err
}

// variable returns the array with a variable's data, or nil.
func variable(src *fetch.Source, name string) *layout.Array {
	arrays := src.Manifest.Arrays
	if i := slices.IndexFunc(arrays, func(a layout.Array) bool { return a.Name == name && a.Part == layout.PartData }); i >= 0 {
		return &arrays[i]
	}
	return nil
}

// perRank reports whether a variable means something only on the number of ranks that saved it.
func perRank(a *layout.Array) bool {
	global := []layout.Kind{layout.KindArray, layout.KindRows, layout.KindKeyed, layout.KindBlocks, layout.KindValue}
	return !slices.Contains(global, a.Kind) || format.HoldsFiles(a.Name)
}

// unkeyedRows reports whether a result comes from comparing rows in the order in which they were saved,
// although that order may mean nothing. In the slices of a graph, it is state.
func unkeyedRows(src *fetch.Source, r diff.Result) bool {
	return r.Reason == "" && r.ID == "" && variable(src, r.Name).Kind == layout.KindRows &&
		!format.HoldsFiles(r.Name) && format.Owners(src.Manifest.Arrays)[r.Name] == nil
}

// sameRows reports whether two checkpoints hold the same rows, bit for bit, in any order.
func sameRows(a, b *fetch.Source, name string) (bool, error) {
	x, errA := digestRows(a, name)
	y, errB := digestRows(b, name)
	return x == y, errors.Join(errA, errB)
}

// digestRows adds up the hashes of a variable's rows, without their padding.
func digestRows(src *fetch.Source, name string) (sum xxh3.Uint128, _ error) {
	index, err := window.Open(src, func(a *layout.Array) bool { return a.Name == name })
	if err != nil {
		return sum, err
	}
	defer index.Close()
	array := index.Array(name, layout.PartData)
	rows, err := array.Stream(layout.Whole(array.Shape))
	if err != nil {
		return sum, err
	}
	defer func() { _ = rows.Close() }() // only read
	leaves, row := window.Leaves(array.Type), make([]byte, array.Type.Size)
	var numbers []byte
	for range array.Len() {
		if _, err := io.ReadFull(rows, row); err != nil {
			return sum, err
		}
		numbers = numbers[:0]
		for _, leaf := range leaves {
			numbers = binary.LittleEndian.AppendUint64(numbers, leaf.Bits(row))
		}
		hash := xxh3.Hash128(numbers)
		sum.Hi, sum.Lo = sum.Hi+hash.Hi, sum.Lo+hash.Lo
	}
	return sum, nil
}

// parting returns the finding for the first pair of a run that differs.
func (d *drill) parting(l *launch, p pair) *Finding {
	step, names := p.a.Manifest.Step, make([]string, len(p.different))
	for i, r := range p.different {
		names[i] = r.Name
	}
	where := fmt.Sprintf("part at step %d, in %s", step, list(names))
	difference := &Difference{Step: step, A: p.a.Dir, B: l.run.kept(p.b.Dir), Variables: p.different}
	onlyRows := !slices.ContainsFunc(p.different, func(r diff.Result) bool { return !unkeyedRows(p.a, r) })
	var f *Finding
	switch {
	case onlyRows && l.run.moved != 0 && d.Tolerance != diff.Tolerance{}:
		f = found(NeedsIDs, "on other numbers of ranks, the runs %s, but those rows may only be in another order", where).
			advise("To compare rows within a tolerance, name their ids with --id.")
	case l.from == nil && l.Signal != "":
		f = found(Differs, "after SIG%s to %s, the runs %s", l.Signal, l.Recipient, where).
			advise("When Tick says to stop, the program must end without saving under a step that it has not reached.")
	case l.from == nil && l.run.moved != 0:
		f = found(DependsOnRanks, "even undisturbed, runs on %d and %d ranks %s", d.ref.ranks, l.Ranks, where).
			advise("If sums are only rounded differently, allow for that with --rtol or --atol. Otherwise drill without " + RanksMark + ".")
	case l.from == nil:
		f = found(NotDeterministic, "the program is not deterministic: two undisturbed runs %s", where).
			advise("Fix its seeds and the order of its sums, allow for rounding with --rtol or --atol, or leave out timers with --ignore.")
	default:
		difference.Restart = cmp.Or(l.Restored, l.from)
		f = found(Differs, "after a restart from step %d on %s, the runs %s", *difference.Restart, count(l.Ranks, "rank"), where)
		difference.Cause, f.Advice = d.diagnose(p, *difference.Restart, l.run.moved != 0)
	}
	f.Difference = difference
	return f
}
