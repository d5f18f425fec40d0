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

// A follower is Rows that follow other Rows, their lead. A lead and its followers
// are the columns of one table: the rows with the same index go to the same rank.
type follower struct {
	*Var
	leading *Var
}

// followersOf finds the lead of each variable that follows one. It is local.
func followersOf(list []Var) (followers []follower, _ error) {
	leads := map[string]*Var{}
	for i := range list {
		v := &list[i]
		if v.rows != nil && v.lead == nil {
			leads[v.name] = v
		}
	}
	for i := range list {
		v := &list[i]
		if v.rows == nil || v.lead == nil {
			continue
		}
		switch leading := leads[*v.lead]; {
		case v.owner != nil:
			return nil, v.blame(errors.New("it has an owner, and so cannot Follow other rows"))
		case leading == nil:
			return nil, v.blame(fmt.Errorf("it follows %q, but this call has no Rows of that name that follow none", *v.lead))
		default:
			followers = append(followers, follower{v, leading})
		}
	}
	return followers, nil
}

// checkColumns returns an error if a column is not as long as its lead. It is local.
func checkColumns(list []Var) error {
	followers, err := followersOf(list)
	for _, f := range followers {
		if n, want := f.countRows(), f.leading.countRows(); n != want {
			return f.blame(fmt.Errorf("it has %d rows, but follows %q, which has %d", n, *f.lead, want))
		}
	}
	return err
}

// linkColumns gives each load of a column the load of its lead, and returns the
// columns that the checkpoint lacks although it has their lead. It is local.
func linkColumns(list []Var, loads []*load) (absent []follower, _ error) {
	followers, err := followersOf(list)
	named := map[string]*load{}
	for _, l := range loads {
		if first := named[l.v.name]; first != nil && l.exclusive() {
			return nil, l.v.blame(errors.New("it is passed twice"))
		}
		named[l.v.name] = l
		if l.v.owner != nil {
			l.lead = l
		}
	}
	for _, f := range followers {
		switch l, lead := named[f.name], named[*f.lead]; {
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
	err := r.fallback.backUp(f.Var, f.backUpRows)
	if err == nil {
		err = f.zeroRows(f.leading.countRows())
	}
	return f.memoryError(err)
}

// role encodes which lead the load has and whether that lead has an owner, so that
// ranks can compare both in one reduction. It is zero unless the load is a column.
func (l *load) role() int64 {
	switch {
	case l == nil || l.lead == nil:
		return 0
	case l.lead.v.owner == nil:
		return 2*int64(l.lead.stored.data) + 1
	}
	return 2*int64(l.lead.stored.data) + 2
}

// owned reports whether an owner function says where the load's rows go.
func (l *load) owned() bool { return l.lead != nil && l.lead.v.owner != nil }

// columnsOf returns the loads that are columns, in the same order on all ranks.
// It checks that every rank gives each array the same role, and that the columns
// were saved aligned. It is collective.
func (r *Reader) columnsOf(byArray map[int]*load, roles []int64) (columns []*load, _ error) {
	var err error
	for i, role := range roles {
		if l := byArray[i]; l.role() != role {
			err = errs.Mismatch("variable %q: another rank gives it an owner, a lead or followers, so every rank must pass it alike", r.Manifest.Arrays[i].Name)
		} else if role != 0 {
			columns = append(columns, l)
		}
	}
	if err == nil && len(columns) == 0 {
		return nil, nil // every role is zero, on all ranks
	}
	if err := team.Agree(r.Team, err); err != nil {
		return nil, err
	}
	return columns, r.checkAligned(columns)
}

// checkAligned checks that each old rank saved as many rows of every column as of
// its lead. Equal totals do not prove that. It is collective.
func (r *Reader) checkAligned(columns []*load) error {
	ends := map[*load][]byte{}
	var wants []fetch.Want
	for _, l := range columns {
		list, err := l.stored.companion(layout.PartEnds)
		if err != nil {
			return team.Blame(0, l.v.blame(err))
		}
		lo, hi := team.Part(list.Len, r.Team.Size(), r.Team.Rank())
		ends[l] = make([]byte, (hi-lo)*list.Size)
		wants = append(wants, list.Want(ends[l], lo))
	}
	err := r.Source.Read(wants, nil)
	if err != nil {
		return err
	}
	for _, l := range columns {
		if !bytes.Equal(ends[l], ends[l.lead]) {
			err = l.v.blame(fmt.Errorf("some rank saved another number of rows of it than of %q, which it follows", l.lead.v.name))
		}
	}
	return team.Agree(r.Team, err)
}

// readOwned reads the columns whose lead has an owner. It is collective.
func readOwned(shuffler *shuffle.Reader, columns []*load) error {
	for _, lead := range columns {
		if lead.v.owner == nil {
			continue
		}
		group := []shuffle.Column{lead.column()}
		for _, l := range columns {
			if l.lead == lead && l != lead {
				group = append(group, l.column())
			}
		}
		if err := shuffler.Deal(group, shuffle.Owner{Row: lead.element, Rank: lead.v.owner}); err != nil {
			return err
		}
	}
	return nil
}
