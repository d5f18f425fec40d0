package ckpt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A source is where a Checkpoint reads from. Its methods are collective, and
// return the same error on every rank.
type source interface {
	Read(wants []fetch.Want, whole []bool) error
	Verify() error
}

// A Checkpoint is what [Store.RestoreFunc] offers. It is valid until the function
// that received it returns.
type Checkpoint struct {
	store     *Store
	team      team.Team
	manifest  *format.Manifest
	source    source
	variables map[string]*variable
	fallback  fallback
	// failure makes all further calls fail without communication, on every rank.
	failure error
}

// A variable is the stored arrays of one name.
type variable struct {
	*layout.Array                     // its data
	data          int                 // the number of that array
	parts         map[layout.Part]int // the numbers of its companions
	arrays        []layout.Array      // of the whole checkpoint
	// savers and readers are the numbers of ranks then and now.
	savers, readers int
}

// list returns the data of a variable that is not an Array.
func (v *variable) list() shuffle.List {
	return shuffle.List{Name: v.Name, Array: v.data, Len: v.Len(), Size: v.Type.Size}
}

// companion returns a part that the variable must have.
func (v *variable) companion(part layout.Part) (shuffle.List, error) {
	i, ok := v.parts[part]
	if a := &v.arrays[i]; ok && a.Type.Equal(elem.Int64) && len(a.Shape) == 1 && len(v.Shape) == 1 {
		return shuffle.List{Name: v.Name, Array: i, Len: a.Len(), Size: a.Type.Size}, nil
	}
	return shuffle.List{}, errs.Corrupt("its %s are not recorded", part)
}

func newCheckpoint(s *Store, m *format.Manifest, src source, older []int) *Checkpoint {
	c := &Checkpoint{store: s, team: s.team, manifest: m, source: src, variables: make(map[string]*variable, len(m.Arrays))}
	c.fallback.older = older
	for i := range m.Arrays {
		if a := &m.Arrays[i]; a.Part == layout.PartData {
			c.variables[a.Name] = &variable{Array: a, data: i, arrays: m.Arrays, savers: m.Ranks, readers: s.team.Size()}
		}
	}
	for i, a := range m.Arrays {
		if v := c.variables[a.Name]; v != nil && a.Part != layout.PartData {
			if v.parts == nil {
				v.parts = map[layout.Part]int{}
			}
			v.parts[a.Part] = i
		}
	}
	return c
}

// Step returns the step that was saved. It is local.
func (c *Checkpoint) Step() int { return c.manifest.Step }

// Ranks returns the number of ranks that saved the checkpoint. It is local.
func (c *Checkpoint) Ranks() int { return c.manifest.Ranks }

// Time returns when the checkpoint was saved. It is local.
func (c *Checkpoint) Time() time.Time { return c.manifest.Time }

// Version returns the [Options.Version] of the program that saved. It is local.
func (c *Checkpoint) Version() int { return c.manifest.ProgramVersion }

// Attrs returns a copy of the [Options.Attrs] of the program that saved. It is local.
func (c *Checkpoint) Attrs() map[string]string { return maps.Clone(c.manifest.Attrs) }

// Vars describes the variables, in the order of their names. The shape of all but
// an [Array] is the count of its elements over all ranks. It is local.
func (c *Checkpoint) Vars() []layout.Array {
	var vars []layout.Array
	for _, a := range c.manifest.Arrays {
		if v, ok := c.Var(a.Name); ok && a.Part == layout.PartData && !isReserved(a.Name) {
			vars = append(vars, v)
		}
	}
	return vars
}

// Var describes one variable, and reports whether the checkpoint has it. It is local.
func (c *Checkpoint) Var(name string) (layout.Array, bool) {
	v, ok := c.variables[name]
	if !ok {
		return layout.Array{}, false
	}
	a := *v.Array
	a.Shape = slices.Clone(a.Shape)
	return a, true
}

// errAbsent is the error of a variable that the checkpoint lacks.
func (c *Checkpoint) errAbsent() error {
	return fmt.Errorf("not in the checkpoint of step %d, which holds %s", c.Step(), c.listing())
}

// listing names what the checkpoint holds, for errors.
func (c *Checkpoint) listing() string {
	const most = 50
	var names []string
	for _, a := range c.Vars() {
		if len(names) == most {
			return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(c.variables)-most)
		}
		names = append(names, fmt.Sprintf("%q (%v)", a.Name, &a))
	}
	return cmp.Or(strings.Join(names, ", "), "no variables")
}

// A call identifies a collective call on a Checkpoint, so that ranks notice when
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
func (c *Checkpoint) enter(which call, err error, arguments ...int64) error {
	if c.failure != nil {
		return c.failure
	}
	// Every call compares as many values, so that any two can meet.
	values := [2]int64{int64(which)}
	copy(values[1:], arguments)
	same, failure := team.AgreeOn(c.team, nil, values[:]...)
	if failure != nil {
		c.failure = failure
		return failure
	}
	if !same && which != callReturn {
		err = nil // the reason of a rank that has returned comes first
	}
	if err = team.Agree(c.team, err); !same {
		c.failure = cmp.Or(err, fmt.Errorf("%w: some ranks have returned, or made another call on the checkpoint", ErrMismatch))
		return c.failure
	}
	return err
}

// leave closes a collective call. Only a mismatch leaves the checkpoint usable,
// so a program that ignores damage cannot go on with it.
func (c *Checkpoint) leave(err error) error {
	if err != nil && c.failure == nil && !errors.Is(err, ErrMismatch) {
		c.failure = err
	}
	return err
}

// offer runs the program's function and returns the verdict of all ranks.
func (c *Checkpoint) offer(load func(*Checkpoint) error) error {
	err := load(c)
	if c.failure == nil {
		err = c.enter(callReturn, errs.Foreign(err))
	}
	if c.failure != nil {
		err = c.failure
	}
	if c.failure = errReturned; err != nil {
		err = c.fallback.undo(err)
	}
	return err
}
