package vars

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/scratch"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/layout"
)

// A ReaderConfig says what a [Reader] reads.
type ReaderConfig struct {
	Team     team.Team
	Manifest *format.Manifest
	Source   fetch.Reader
	// Buffer is the program's cap on memory, as in ckpt.Options. Zero is the default.
	Buffer int64
	// Scratch is where [Reader.Files] puts files. Only that method needs it.
	Scratch *scratch.Space
	// Older has a function for each checkpoint that would be tried if this one were
	// rejected. The function returns its manifest, and is called only on rank 0.
	Older []func() (*format.Manifest, error)
}

// A Reader fills variables from one checkpoint.
type Reader struct {
	ReaderConfig
	stored   map[string]*storedVar
	fallback fallback
	outputs  Outputs
	claims   value.Claims // of all graphs that it has read
	// failure makes all further calls fail without communication, on every rank.
	failure error
}

// A storedVar is the stored arrays of one name.
type storedVar struct {
	*layout.Array                     // its data
	data          int                 // the number of that array
	companions    map[layout.Part]int // the numbers of the other arrays
	arrays        []layout.Array      // of the whole checkpoint
	// savers and readers are the numbers of ranks at the save and at the restore.
	savers, readers int
}

// list returns the data of a variable that is not an Array.
func (v *storedVar) list() shuffle.List {
	return shuffle.List{Name: v.Name, Array: v.data, Len: v.Len(), Size: v.Type.Size}
}

// companion returns a companion that the variable must have.
func (v *storedVar) companion(part layout.Part) (shuffle.List, error) {
	i, ok := v.companions[part]
	if a := &v.arrays[i]; ok && a.Type.Equal(elem.Int64) && len(a.Shape) == 1 && len(v.Shape) == 1 {
		return shuffle.List{Name: v.Name, Array: i, Len: a.Len(), Size: a.Type.Size}, nil
	}
	return shuffle.List{}, errs.Corrupt("its %s are not recorded", part)
}

// NewReader returns a reader of one checkpoint. It is local.
func NewReader(c ReaderConfig) *Reader {
	m := c.Manifest
	r := &Reader{ReaderConfig: c, claims: value.Claims{}, stored: make(map[string]*storedVar, len(m.Arrays))}
	for i := range m.Arrays {
		if a := &m.Arrays[i]; a.Part == layout.PartData {
			r.stored[a.Name] = &storedVar{Array: a, data: i, arrays: m.Arrays, savers: m.Ranks, readers: r.Team.Size()}
		}
	}
	for i, a := range m.Arrays {
		if v := r.stored[a.Name]; v != nil && a.Part != layout.PartData {
			if v.companions == nil {
				v.companions = map[layout.Part]int{}
			}
			v.companions[a.Part] = i
		}
	}
	return r
}

// Vars describes the variables, in the order of their names. The shape of all but
// an [Array] is the count of its elements over all ranks. It is local.
func (r *Reader) Vars() []layout.Array {
	var list []layout.Array
	for _, a := range r.Manifest.Arrays {
		if v, ok := r.Var(a.Name); ok && a.Part == layout.PartData && !format.HoldsFiles(a.Name) {
			list = append(list, v)
		}
	}
	return list
}

// Var describes one variable, and reports whether the checkpoint has it. It is local.
func (r *Reader) Var(name string) (layout.Array, bool) {
	v, ok := r.stored[name]
	if !ok {
		return layout.Array{}, false
	}
	return format.CloneArray(*v.Array), true
}

// errAbsent is the error of a variable that the checkpoint lacks.
func (r *Reader) errAbsent() error {
	return fmt.Errorf("not in the checkpoint of step %d, which holds %s", r.Manifest.Step, r.listing())
}

// listing names what the checkpoint holds, for errors.
func (r *Reader) listing() string {
	const most = 50
	var names []string
	for _, a := range r.Vars() {
		if len(names) == most {
			return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(r.stored)-most)
		}
		names = append(names, fmt.Sprintf("%q (%v)", a.Name, &a))
	}
	return cmp.Or(strings.Join(names, ", "), "no variables")
}

// A call identifies a collective call on a Reader, so that ranks notice when
// they make different ones.
type call int64

const (
	callReturn call = iota // the program's function has returned
	callRead
	callKeys
	callFiles
)

var errReturned = errors.New("ckpt: the checkpoint is used after its function has returned")

// enter opens a collective call. It returns an error if any rank passes one, or
// if some ranks make another call or have returned.
func (r *Reader) enter(which call, err error, arguments ...int64) error {
	if r.failure != nil {
		return r.failure
	}
	// Every call compares as many values, so that any two can meet.
	values := [2]int64{int64(which)}
	copy(values[1:], arguments)
	same, failure := team.AgreeOn(r.Team, nil, values[:]...)
	if failure != nil {
		r.failure = failure
		return failure
	}
	if !same && which != callReturn {
		err = nil // the error with which another rank has returned explains more
	}
	err = team.Agree(r.Team, err)
	if !same {
		r.failure = cmp.Or(err, errs.Mismatch("some ranks have returned, or made another call on the checkpoint"))
		return r.failure
	}
	return err
}

// leave closes a collective call. Any error but a mismatch fails all later calls
// too, so that a program that ignores damage cannot go on with the checkpoint.
func (r *Reader) leave(err error) error {
	if err != nil && r.failure == nil && !errors.Is(err, errs.ErrMismatch) {
		r.failure = err
	}
	return err
}

// Offer calls the program's function, which reads what it needs, and returns the
// verdict of all ranks. After an error it undoes what an older checkpoint might not
// overwrite. The Reader cannot be used afterwards. Offer is collective.
func (r *Reader) Offer(load func(*Reader) error) error {
	err := load(r)
	if r.failure == nil {
		err = r.enter(callReturn, errs.Foreign(err))
	}
	err = cmp.Or(r.failure, err)
	r.failure = errReturned
	if err != nil {
		return r.undo(err)
	}
	return nil
}
