package hdf5

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ckpt-go/ckpt/internal/elem"
	"github.com/ckpt-go/ckpt/internal/errs"
	"github.com/ckpt-go/ckpt/internal/fetch"
	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/internal/grid"
	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/internal/setup"
	"github.com/ckpt-go/ckpt/internal/team"
	"github.com/ckpt-go/ckpt/internal/value"
	"github.com/ckpt-go/ckpt/internal/vars"
	"github.com/ckpt-go/ckpt/layout"
)

// A foreign is any HDF5 file, read as the checkpoint of one rank. Each rank opens
// it by itself, so a failure on one cannot strand the others inside the library.
type foreign struct {
	team     team.Team
	file     *h5.File
	manifest format.Manifest
	texts    map[string][]byte // on rank 0, which alone reads Values
}

func openForeign(t team.Team, path string, requests []vars.Request) (setup.Foreign, error) {
	file, failure := h5.Open(path)
	if failure != nil {
		failure = fmt.Errorf("not a readable HDF5 or netCDF-4 file: %w", failure)
	}
	f := &foreign{team: t, file: file, manifest: format.Manifest{Ranks: 1}, texts: map[string][]byte{}}
	err := team.Agree(t, failure)
	if err == nil {
		requests, err = gatherRequests(t, requests)
	}
	if err == nil {
		f.manifest.Arrays, err = team.Decide(t, func() ([]layout.Array, error) { return f.describe(requests) })
	}
	if err != nil && failure == nil {
		_ = file.Close() // Its error is dropped, because all ranks must return the same one.
	}
	return f, err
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

func (f *foreign) describe(requests []vars.Request) (arrays []layout.Array, _ error) {
	found := map[string]bool{}
	for _, r := range requests {
		if found[r.Name] {
			continue
		}
		contents, err := f.file.Inspect(r.Name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("dataset %q: %w", r.Name, err)
		case contents == nil && r.Optional:
			continue
		case contents == nil:
			return nil, errs.Mismatch("the file holds no dataset %q", r.Name)
		}
		a, err := arrayOf(r, contents)
		if err == nil {
			err = a.Check()
		}
		if err != nil {
			return nil, errs.Mismatch("dataset %q: %w", r.Name, err)
		}
		arrays, found[r.Name], f.texts[r.Name] = append(arrays, a), true, contents.Text
		if r.Kind == layout.KindRows {
			arrays = append(arrays, layout.Array{Name: r.Name, Kind: r.Kind, Part: layout.PartEnds, Type: elem.Int64, Shape: []int{1}})
		}
	}
	return arrays, nil
}

// arrayOf sees a dataset as the kind of variable that is asked for. Axes that
// the variable lacks go into its elements, so a table of n by 3 can be n rows.
func arrayOf(r vars.Request, c *h5.Contents) (a layout.Array, err error) {
	a = layout.Array{Name: r.Name, Kind: r.Kind, Type: c.Type, Shape: c.Shape}
	axes := min(max(r.Axes, 1), len(c.Shape))
	switch isValue := r.Kind == layout.KindValue; {
	case isValue && c.Type == nil:
		a.Form, a.Type, a.Shape = string(value.Text), elem.Byte, []int{len(c.Text)}
	case isValue && c.Tagged && len(c.Shape) == 1:
		a.Form = string(value.Tagged)
	case isValue:
		a.Form, a.Shape = string(value.Plain), []int{1}
		if !slices.Equal(c.Shape, a.Shape) {
			a.Type, err = h5.Fold(c.Type, c.Shape)
		}
	case c.Type == nil || axes == 0:
		return a, errors.New("it is a single number or string, which only a Value can hold")
	default:
		a.Shape = c.Shape[:axes]
		a.Type, err = h5.Fold(c.Type, c.Shape[axes:])
	}
	if err == nil {
		err = a.Type.Validate()
	}
	return a, err
}

// Manifest implements setup.Foreign.
func (f *foreign) Manifest() *format.Manifest { return &f.manifest }

// Read implements setup.Foreign.
func (f *foreign) Read(wants []fetch.Want, whole []bool) error {
	err := fetch.CheckWanted(f.team, f.manifest.Arrays, wants, whole)
	if err != nil {
		return err
	}
	for i := 0; i < len(wants) && err == nil; i++ {
		if err = f.fill(&wants[i]); err != nil {
			err = fmt.Errorf("dataset %q: %w", f.manifest.Arrays[wants[i].Array].Name, err)
		}
	}
	return team.Agree(f.team, err)
}

func (f *foreign) fill(w *fetch.Want) error {
	switch a := &f.manifest.Arrays[w.Array]; {
	case w.Box.Len() == 0:
	case a.Part == layout.PartEnds:
		binary.LittleEndian.PutUint64(w.Into.Data, uint64(f.manifest.Arrays[w.Array-1].Len()))
	case value.Form(a.Form) == value.Text:
		copy(w.Into.Data, f.texts[a.Name])
	case value.Form(a.Form) == value.Plain:
		return f.file.Read(a.Name, layout.Box{}, false, func(all grid.View) { copy(w.Into.Data, all.Data) })
	default:
		return f.file.Read(a.Name, w.Box, w.Onward, func(part grid.View) { w.Fill(part, part.Box) })
	}
	return nil
}

// Verify implements setup.Foreign. Only the file's own filters can check it,
// as it is read.
func (f *foreign) Verify() error { return nil }

// Close implements setup.Foreign.
func (f *foreign) Close() error { return team.Agree(f.team, f.file.Close()) }
