package vars

import (
	"cmp"
	"log/slog"
	"os"
	"reflect"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/output"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

var markElement = elem.Of(reflect.TypeFor[output.Mark]())

// An appended is what makes an Array of one [output.Mark] stand for a file.
type appended struct {
	file *os.File      // nil on ranks that have none
	mark []output.Mark // the Array's memory: one cell on the rank that has the file
}

// Appended is a file that the program appends to, or nil on a rank that has none.
func Appended(name string, f *os.File) Var {
	a := &appended{file: f}
	if f != nil {
		a.mark = make([]output.Mark, 1)
	}
	v := Array(name, markElement, Host(elem.Bytes(a.mark)), []int{1}, grid.Span(0, len(a.mark)))
	v.appended, v.partial, v.optional = a, true, f == nil
	return v
}

func (v *Var) holdsFile() bool { return v.appended != nil && v.appended.file != nil }

// isMark reports whether a stored array is that of an Appended. The ranks agree on that, even
// those that have left the variable out.
func isMark(a *layout.Array) bool {
	return a.Kind == layout.KindArray && !a.Sparse && slices.Equal(a.Shape, []int{1}) && a.Type.Equal(markElement.Type)
}

// syncFiles makes the files among list durable, and takes their marks. It is local.
func syncFiles(list []Var) (err error) {
	for i := range list {
		if v := &list[i]; v.holdsFile() {
			if v.appended.mark[0], err = output.Sync(v.appended.file); err != nil {
				return v.memoryError(err)
			}
		}
	}
	return nil
}

// addMark appends the source of a mark, given how many ranks hold its file. If none
// does, the file counts as empty.
func (l *sourceList) addMark(c *contribution, holders int64, rank int) error {
	if holders > 1 {
		return errHolders(c.Name)
	}
	if holders == 0 && rank == 0 {
		l.addRegion(listRegion(make(Host, markElement.Size), 0, markElement.Size))
	}
	for _, r := range c.regions {
		l.addRegion(r)
	}
	return nil
}

func errHolders(name string) error {
	return errs.Mismatch("variable %.200q is given more than one file; pass an Appended file on one rank only, and give each file a name of its own", name)
}

// Outputs are the files of the caller's Appended variables, with the marks to which a restore
// is to bring them back.
type Outputs struct{ all []outputFile }

type outputFile struct {
	v    Var
	mark *output.Mark // nil if the checkpoint lacks it, and the file stays as it is
}

// FreshOutputs returns the files among list, which a fresh start is to empty. It is local.
func FreshOutputs(list []Var) (o Outputs) {
	for i := range list {
		if list[i].holdsFile() {
			o.add(&list[i], new(output.Mark))
		}
	}
	return o
}

// Outputs returns the files of the reads that have succeeded. It is local.
func (r *Reader) Outputs() Outputs { return r.outputs }

// noteOutputs remembers the files among list, whose marks have just been read.
func (r *Reader) noteOutputs(list []Var) {
	for i := range list {
		switch v := &list[i]; {
		case !v.holdsFile():
		case r.stored[v.name] == nil:
			r.outputs.add(v, nil)
		default:
			r.outputs.add(v, new(v.appended.mark[0]))
		}
	}
}

// add ignores a variable that is read once more.
func (o *Outputs) add(v *Var, mark *output.Mark) {
	if !slices.ContainsFunc(o.all, func(f outputFile) bool { return f.v.name == v.name && f.v.appended.file == v.appended.file }) {
		o.all = append(o.all, outputFile{*v, mark})
	}
}

// Rewind leaves the files ready for appending. With cut, it first brings them back to their marks,
// but shortens none until the tails of all ranks are safe. It is collective.
func (o Outputs) Rewind(t team.Team, cut bool, log *slog.Logger) error {
	if none, err := team.All(t, len(o.all) == 0); none || err != nil {
		return err
	}
	if err := o.checkHolders(t); err != nil {
		return err
	}
	cuts := make([]*output.Cut, len(o.all))
	var err error
	for i := 0; i < len(o.all) && err == nil; i++ {
		cuts[i], err = o.all[i].prepare(cut)
	}
	if err := team.Agree(t, err); err != nil {
		for _, c := range cuts {
			if c != nil {
				c.Abort()
			}
		}
		return err
	}
	for i, c := range cuts {
		if c == nil {
			continue
		}
		v := &o.all[i].v
		failure := c.Commit()
		if failure == nil && c.Bytes > 0 {
			log.Warn("ckpt: moved the end of an appended file aside", "variable", v.name, "bytes", c.Bytes, "to", c.Aside)
		}
		err = cmp.Or(err, v.memoryError(failure))
	}
	return team.Agree(t, err)
}

// prepare returns the cut that the file needs, if any.
func (f *outputFile) prepare(cut bool) (*output.Cut, error) {
	if err := f.v.check(); err != nil {
		return nil, f.v.blame(err)
	}
	if !cut || f.mark == nil {
		return nil, f.v.memoryError(output.SeekEnd(f.v.appended.file))
	}
	c, err := output.Prepare(f.v.appended.file, *f.mark)
	return c, f.v.memoryError(err)
}

// checkHolders returns an error if a name has several files. It is collective.
func (o Outputs) checkHolders(t team.Team) error {
	var names []string
	for i := range o.all {
		names = append(names, o.all[i].v.name)
	}
	names, err := team.Collect(t, names...)
	slices.Sort(names)
	for i := 1; i < len(names) && err == nil; i++ {
		if names[i] == names[i-1] {
			err = errHolders(names[i])
		}
	}
	return team.Agree(t, err)
}
