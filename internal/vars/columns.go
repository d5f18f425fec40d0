package vars

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/shuffle"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/layout"
)

// A follower is Rows that follow a lead.
type follower struct {
	*Var
	own, led *rowsState // its rows and the lead's
}

// followersOf finds the lead of each variable that follows one. It is local.
func followersOf(list []Var) (followers []follower, _ error) {
	leads := map[string]*rowsState{}
	for i := range list {
		if s, ok := list[i].state.(*rowsState); ok && list[i].lead == nil {
			leads[list[i].name] = s
		}
	}
	for i := range list {
		v := &list[i]
		own, ok := v.state.(*rowsState)
		if !ok || v.lead == nil {
			continue
		}
		switch led := leads[*v.lead]; {
		case own.owner != nil:
			return nil, v.blame(errors.New("it has an owner, and so cannot Follow other rows"))
		case led == nil:
			return nil, v.blame(fmt.Errorf("it follows %q, but this call has no Rows of that name that follow none", *v.lead))
		default:
			followers = append(followers, follower{v, own, led})
		}
	}
	return followers, nil
}

// checkColumns returns an error if a column is not as long as its lead. It is local.
func checkColumns(list []Var) error {
	followers, err := followersOf(list)
	for _, f := range followers {
		if n, want := f.own.count(), f.led.count(); n != want {
			return f.blame(fmt.Errorf("it has %d rows, but follows %q, which has %d", n, *f.lead, want))
		}
	}
	return err
}

// linkColumns gives each load of a column the load of its lead, and returns the
// columns that the checkpoint lacks although it has their lead. It is local.
func linkColumns(list []Var, loads []*load) (absent []follower, _ error) {
	followers, err := followersOf(list)
	byName := map[string]*load{}
	for _, l := range loads {
		if first := byName[l.v.name]; first != nil && l.exclusive() {
			return nil, l.v.blame(errors.New("it is passed twice"))
		}
		byName[l.v.name] = l
		if l.owner.Rank != nil {
			l.lead = l
		}
	}
	for _, f := range followers {
		switch l, lead := byName[f.name], byName[*f.lead]; {
		case l == nil && lead == nil:
		case l == nil:
			absent = append(absent, f)
		case lead == nil:
			return nil, f.blame(fmt.Errorf("it follows %q, which is not in the checkpoint", *f.lead))
		case l.stored.Len() != lead.stored.Len():
			return nil, f.blame(fmt.Errorf("it was saved with %d rows, but follows %q, which has %d", l.stored.Len(), *f.lead, lead.stored.Len()))
		default:
			l.lead, lead.lead = lead, lead
		}
	}
	return absent, err
}

// zeroColumn gives an absent column a zero for each row that its lead has. It is local.
func (r *Reader) zeroColumn(f follower) error {
	err := r.fallback.backUp(f.Var, f.own.backUp)
	if err == nil {
		err = f.own.zero(f.led.count())
	}
	return f.memoryError(err)
}

// role says, as a number that is zero for a load that is no column, which lead
// it has and whether that has an owner.
func (l *load) role() int64 {
	switch {
	case l == nil || l.lead == nil:
		return 0
	case l.lead.owner.Rank == nil:
		return 2*int64(l.lead.stored.data) + 1
	}
	return 2*int64(l.lead.stored.data) + 2
}

// dealt reports whether an owner function says where the load's rows go.
func (l *load) dealt() bool { return l.lead != nil && l.lead.owner.Rank != nil }

// columnsOf returns the loads of the arrays that have a role on any rank, in the
// same order on all, once it has checked that they are aligned. It is collective.
func (r *Reader) columnsOf(byArray map[int]*load, roles []int64) (columns []*load, _ error) {
	var err error
	for i, role := range roles {
		if l := byArray[i]; l.role() != role {
			err = errs.Mismatch("variable %q: another rank gives it an owner, a lead or followers, so every rank must pass it alike", r.manifest.Arrays[i].Name)
		} else if role != 0 {
			columns = append(columns, l)
		}
	}
	if err == nil && len(columns) == 0 {
		return nil, nil // so no rank has a role
	}
	if err := team.Agree(r.team, err); err != nil {
		return nil, err
	}
	return columns, r.checkAligned(columns)
}

// checkAligned compares the rows that each old rank saved of each column and its
// lead, since equal totals do not prove them aligned. It is collective.
func (r *Reader) checkAligned(columns []*load) error {
	ends := map[*load][]byte{}
	var wants []fetch.Want
	for _, l := range columns {
		list, err := l.stored.companion(layout.PartEnds)
		if err != nil {
			return team.Blame(0, l.v.blame(err))
		}
		lo, hi := team.Share(list.Len, r.team.Size(), r.team.Rank())
		ends[l] = make([]byte, (hi-lo)*list.Size)
		wants = append(wants, list.Want(ends[l], lo))
	}
	err := r.source.Read(wants, nil)
	if err != nil {
		return err
	}
	for _, l := range columns {
		if !bytes.Equal(ends[l], ends[l.lead]) {
			err = l.v.blame(fmt.Errorf("some rank saved another number of rows of it than of %q, which it follows", l.lead.v.name))
		}
	}
	return team.Agree(r.team, err)
}

// deal reads the columns that have an owner. It is collective.
func deal(shuffler *shuffle.Reader, columns []*load) error {
	for _, lead := range columns {
		if lead.owner.Rank == nil {
			continue
		}
		group := []shuffle.Column{lead.column}
		for _, l := range columns {
			if l.lead == lead && l != lead {
				group = append(group, l.column)
			}
		}
		if err := shuffler.Deal(group, lead.owner); err != nil {
			return err
		}
	}
	return nil
}
