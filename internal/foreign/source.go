package foreign

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// Import loads variables from f, within a cap on memory as in ckpt.Options. Rank 0 logs the
// attributes that were not applied. It is collective.
func Import(t team.Team, f File, list []vars.Var, buffer int64, log *slog.Logger) error {
	requests, err := vars.Requests(list)
	if err := team.Agree(t, err); err != nil {
		return err
	}
	if requests, err = gatherRequests(t, requests); err != nil {
		return err
	}
	var own []*plan // on rank 0; these have the texts, which it alone reads
	plans, err := team.Decide(t, func() (_ []*plan, err error) {
		own, err = makePlans(f, requests)
		return own, err
	})
	if err != nil {
		return err
	}
	if own != nil {
		plans = own
	}
	s, m := &source{team: t, file: f, plans: map[string]*plan{}}, &format.Manifest{Ranks: 1}
	for _, p := range plans {
		if _, err := p.prepare(); err != nil { // the same on every rank
			return err
		}
		a := p.Array
		s.plans[a.Name], s.arrays = p, append(s.arrays, a)
		if a.Kind == layout.KindRows {
			s.arrays = append(s.arrays, layout.Array{Name: a.Name, Kind: a.Kind, Part: layout.PartEnds, Type: elem.Int64, Shape: []int{1}})
		}
	}
	for _, p := range own {
		p.warn(log)
	}
	m.Arrays = s.arrays
	return vars.NewReader(vars.ReaderConfig{Team: t, Manifest: m, Source: s, Buffer: buffer}).Read(list)
}

// gatherRequests returns the requests of all ranks on rank 0. The other ranks send only
// those that rank 0 does not make itself, which are seldom any. It is collective.
func gatherRequests(t team.Team, mine []vars.Request) ([]vars.Request, error) {
	all, err := team.Announce(t, 0, mine, nil)
	if err != nil {
		return nil, err
	}
	known := map[vars.Request]bool{}
	for _, r := range all {
		known[r] = true
	}
	extra, err := team.Collect(t, slices.DeleteFunc(slices.Clone(mine), func(r vars.Request) bool { return known[r] })...)
	return append(all, extra...), err
}

func makePlans(f File, requests []vars.Request) (plans []*plan, _ error) {
	planned := map[string]vars.Reading{}
	for _, r := range requests {
		if first, ok := planned[r.Name]; ok {
			if first != r.Reading {
				return nil, errs.Mismatch("dataset %q: its variables differ in Record, Unpacked or Float32; import them in separate calls", r.Name)
			}
			continue
		}
		d, err := f.Inspect(r.Name)
		switch absent := errors.Is(err, ErrAbsent); {
		case absent && r.Optional:
			continue
		case absent:
			return nil, errs.Mismatch("dataset %q: %w", r.Name, err)
		case err != nil:
			return nil, fmt.Errorf("dataset %q: %w", r.Name, err)
		}
		p, err := newPlan(r, d)
		if err != nil {
			return nil, errs.Mismatch("dataset %q: %w", r.Name, err)
		}
		plans, planned[r.Name] = append(plans, p), r.Reading
	}
	return plans, nil
}

func (p *plan) warn(log *slog.Logger) {
	if p.Dataset.Type == nil {
		return
	}
	if names := p.Dataset.packedBy(); !p.Unpacked && len(names) > 0 {
		log.Warn("ckpt: importing the stored numbers; use Unpacked to apply the dataset's attributes", "dataset", p.Array.Name, "attributes", strings.Join(names, ","))
	}
	if p.ignored != nil {
		log.Warn("ckpt: ignoring attributes that do not fit the dataset's type", "dataset", p.Array.Name, "attributes", strings.Join(p.ignored, ","))
	}
}

// A source is a file, read as the checkpoint of one rank.
type source struct {
	team    team.Team
	file    File
	arrays  []layout.Array
	plans   map[string]*plan
	buffers [2][]byte // for the result of each step
}

// Read implements fetch.Reader.
func (s *source) Read(wants []fetch.Want, whole []bool) error {
	err := fetch.CheckWanted(s.team, s.arrays, wants, whole)
	if err != nil {
		return err
	}
	for i := 0; i < len(wants) && err == nil; i++ {
		if err = s.fill(&wants[i]); err != nil {
			err = fmt.Errorf("dataset %q: %w", s.arrays[wants[i].Array].Name, err)
		}
	}
	return team.Agree(s.team, err)
}

func (s *source) fill(w *fetch.Want) error {
	a := &s.arrays[w.Array]
	switch p := s.plans[a.Name]; {
	case w.Box.Len() == 0:
	case a.Part == layout.PartEnds:
		binary.LittleEndian.PutUint64(w.Into.Data, uint64(p.Array.Len()))
	case value.Form(a.Form) == value.Text:
		copy(w.Into.Data, p.Dataset.Text)
	case value.Form(a.Form) == value.Plain:
		return s.read(p, layout.Box{}, false, func(all grid.View) { copy(w.Into.Data, all.Data) })
	default:
		return s.read(p, w.Box, w.Onward, func(part grid.View) { w.Fill(part, part.Box) })
	}
	return nil
}

// read is [File.Read] for a box of the plan's array.
func (s *source) read(p *plan, box layout.Box, onward bool, visit func(grid.View)) error {
	if p.OneRecord {
		box = layout.Box{Offset: slices.Concat([]int{p.Record}, box.Offset), Size: slices.Concat([]int{1}, box.Size)}
	}
	var refusal error
	err := s.file.Read(p.Dataset, box, onward, func(part grid.View) {
		if p.OneRecord {
			part.Box = layout.Box{Offset: part.Box.Offset[1:], Size: part.Box.Size[1:]}
		}
		for i := 0; i < len(p.steps) && refusal == nil; i++ {
			step := p.steps[i]
			part.Elem = part.Elem / step.from.Size * step.to.Size
			size := part.Box.Len() * part.Elem
			s.buffers[i] = slices.Grow(s.buffers[i][:0], size)[:size]
			part.Data, refusal = s.buffers[i], step.run(s.buffers[i], part.Data)
		}
		if refusal == nil {
			visit(part)
		}
	})
	if err == nil && refusal != nil {
		return errs.Mismatch("%w", refusal)
	}
	return err
}

// Verify implements fetch.Reader. Only the file's own filters can check it, as it is read.
func (s *source) Verify() error { return nil }
